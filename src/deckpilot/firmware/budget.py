"""Sharing L2 between the network, the camera's frames and the rest of the deck's application."""

from contextlib import suppress
from dataclasses import dataclass, replace

from deckpilot.choices import Camera
from deckpilot.codegen.build import BuildOptions, Draft
from deckpilot.codegen.layout import WORD
from deckpilot.codegen.plan import MemoryPlan
from deckpilot.codegen.plan.l2 import NoRoomError
from deckpilot.firmware.config import UnsuitableModelError
from deckpilot.firmware.names import packed_names
from deckpilot.firmware.picture import IN_SCRATCH, OVERLAPPED, Buffering, PicturePlan, bufferings
from deckpilot.firmware.results import has_long_result
from deckpilot.gap8 import chip
from deckpilot.graph.ir import Network

# Measured on builds: the application's code and constants, and its variables.
_LOADED_BYTES, _VARIABLE_BYTES = 25_200, 8_500
# A frame in the scratch can only be captured between two runs, which adds about a frame's time.
_TAKING_TURNS_CYCLES = chip.CLUSTER_DECK_HZ // 30
_WORTH_OF_STREAMING = 0.02  # how much slower a network may be, so that frames can be watched
_SHARING = Buffering(2, True, True), Buffering(1, True, True)
LOADABLE_BYTES = chip.BOOTLOADER_L2_LIMIT - chip.L2_BASE - WORD


@dataclass(frozen=True)
class Share:
    buffering: Buffering
    options: BuildOptions  # with the limits that leave the application its part
    plan: MemoryPlan
    l2_bytes: int  # an estimate of the whole program's

    @property
    def spare_bytes(self) -> int:
        return chip.L2_BYTES - self.l2_bytes


@dataclass(frozen=True)
class Budget:
    """The last three fields are what a compiled program has shown, against the estimates."""

    draft: Draft
    picture: PicturePlan
    options: BuildOptions
    l2_surplus: int = 0
    are_weights_too_large: bool = False  # for the bootloader to load
    too_large: frozenset[Buffering] = frozenset()

    @classmethod
    def of(
        cls, network: Network, camera: Camera, options: BuildOptions, *, is_hasty: bool = False
    ) -> "Budget":
        picture = PicturePlan(network.signature, camera, options.l1_limit)
        room = chip.L2_BYTES - _LOADED_BYTES - _VARIABLE_BYTES - picture.frame_bytes
        limited = replace(options, l2_limit=min(options.l2_limit, room))
        return cls(Draft.of(network, limited, is_hasty=is_hasty), picture, options)

    def share(self) -> Share:
        """A network that can stay in L2 does, with the best frames that fit beside it."""
        loadable = 0 if self.are_weights_too_large else LOADABLE_BYTES - self._loaded_bytes
        options = replace(self.options, load_limit=min(self.options.load_limit, loadable))
        plan, choices = self.draft.plan(options), bufferings(self.picture)
        for buffering in () if plan.l2.streams else choices:
            share = self._share(buffering, options, plan)
            if buffering.overlaps and share.spare_bytes >= 0 and buffering not in self.too_large:
                return share
        shares = []
        for buffering in (*_SHARING, *(c for c in choices if not c.overlaps), IN_SCRATCH):
            room = min(options.l2_limit, chip.L2_BYTES - self._application_bytes(buffering))
            limited = replace(options, l2_limit=room, image_room=buffering.image_room(self.picture))
            with suppress(NoRoomError):
                shares.append(self._share(buffering, limited, self.draft.plan(limited)))
        shares = [s for s in shares if self._holds_frame(s) and s.buffering not in self.too_large]
        if shares:
            return min(shares, key=lambda share: (share.plan.l2.streams, _cost(share)))
        raise UnsuitableModelError(
            f"the camera's frame and the picture take {OVERLAPPED.l2_bytes(self.picture):,} bytes "
            "of L2, and leave too little for the network's maps; give it a smaller image"
        )

    @property
    def _loaded_bytes(self) -> int:
        network = self.draft.network
        names = [] if has_long_result(network) else packed_names(network.signature)
        return _LOADED_BYTES + self.picture.code_bytes + sum(map(len, names))

    def _application_bytes(self, buffering: Buffering) -> int:
        network = self.draft.network
        floats = 0 if network.is_dense else WORD * len(network.signature.outputs)
        variables = _VARIABLE_BYTES + floats + buffering.l2_bytes(self.picture)
        return self._loaded_bytes + variables + self.l2_surplus

    def _share(self, buffering: Buffering, options: BuildOptions, plan: MemoryPlan) -> Share:
        network_bytes = self.draft.code_bytes + plan.l2.kept_bytes + plan.l2.scratch_bytes
        return Share(buffering, options, plan, network_bytes + self._application_bytes(buffering))

    def _holds_frame(self, share: Share) -> bool:
        is_roomy = share.plan.l2.scratch_bytes >= self.picture.frame_bytes
        return share.buffering.frames > 0 or (is_roomy and not self.draft.network.is_dense)


def _cost(share: Share) -> float:
    cycles = share.plan.cycles + _TAKING_TURNS_CYCLES * (not share.buffering.overlaps)
    return cycles * (1 if share.buffering.streams_freely else 1 + _WORTH_OF_STREAMING)
