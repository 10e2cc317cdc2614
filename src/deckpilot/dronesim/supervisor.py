"""The stock firmware's supervisor: arming, watchdogs and the lock."""

import math

from deckpilot.host.links.telemetry import Info

LEVEL_OUT_SECONDS, MOTORS_OFF_SECONDS = 0.5, 2.0
_STILL_FLYING_SECONDS = 2.0  # after the thrust has ended
_KEEP_ALIVE_SECONDS = 1.0
# Of a Brushless: its motors' check, giving that up, and disarming when unflown or landed.
_SPIN_UP_SECONDS, _SPIN_UP_PATIENCE, _UNFLOWN_SECONDS, _LANDED_SECONDS = 0.3, 2.0, 30.0, 3.0


class Supervisor:
    """With `has_bad_motor`, a Brushless fails the check that follows its arming."""

    def __init__(self, auto_arm: bool) -> None:
        self.auto_arm = self.armed = auto_arm
        self.locked = self.has_bad_motor = False
        self._armed_for = math.inf if auto_arm else 0.0
        self._silence = 0.0
        self._without_thrust = math.inf
        self._keep_alive_left = math.inf

    def arm(self, armed: bool) -> bool:
        """Whether the request was accepted."""
        if armed and self.locked:
            return False
        if armed and not self.armed:
            self._armed_for = 0.0
        self.armed = armed
        return True

    def lock(self) -> None:
        self.locked, self.armed = True, False

    def keep_alive(self) -> None:
        """The first call starts the emergency stop's watchdog, which nothing turns off."""
        self._keep_alive_left = _KEEP_ALIVE_SECONDS

    def note_setpoint(self) -> None:
        self._silence = 0.0

    def step(self, has_thrust: bool, dt: float) -> None:
        self._silence += dt
        self._armed_for += dt
        self._keep_alive_left -= dt
        self._without_thrust = 0.0 if has_thrust else self._without_thrust + dt
        # Once it levels out, only a setpoint saves it: coming to rest does not. Disarming does.
        is_watched = self.armed and (
            self._without_thrust - self._silence + LEVEL_OUT_SECONDS < _STILL_FLYING_SECONDS
        )
        if (is_watched and self._silence > MOTORS_OFF_SECONDS) or self._keep_alive_left < 0:
            self.lock()
        if self.armed and not self.auto_arm and self._has_waited_too_long():
            self.armed = False

    def _has_waited_too_long(self) -> bool:
        if self.has_bad_motor:
            return self._armed_for > _SPIN_UP_PATIENCE
        if self._without_thrust < self._armed_for:
            return self._without_thrust > _STILL_FLYING_SECONDS + _LANDED_SECONDS
        return self._armed_for > _UNFLOWN_SECONDS

    @property
    def can_fly(self) -> bool:
        is_checked = self._armed_for > _SPIN_UP_SECONDS and not self.has_bad_motor
        return self.armed and (self.auto_arm or is_checked)

    @property
    def levels_out(self) -> bool:
        return self._silence > LEVEL_OUT_SECONDS

    @property
    def bits(self) -> int:
        return (
            Info.CAN_ARM * (not self.armed and not self.locked)
            + Info.ARMED * self.armed
            + Info.CAN_FLY * self.can_fly
            + Info.AUTO_ARM * self.auto_arm
            + Info.FLYING * (self._without_thrust < _STILL_FLYING_SECONDS)
            + Info.LOCKED * self.locked
        )
