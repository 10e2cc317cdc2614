import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

SCENARIO_HELP = "What the person does: stand, kneel, walk, leave or turn."


def sim(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 is any free one.")],
    deck_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="A second port, to rehearse radio plus Wi-Fi."),
    ] = None,
    scenario: Annotated[str, typer.Option(help=SCENARIO_HELP)] = "stand",
    seed: Annotated[int, typer.Option(help="Draws the person, the room and the noise.")] = 0,
    model: Annotated[
        Path, typer.Option(help="The deck's model: a checkpoint, ONNX file or build folder.")
    ] = Path("default"),
    perfect: Annotated[
        bool, typer.Option("--perfect", help="The true pose, in place of a model.")
    ] = False,
    distance: Annotated[float, typer.Option(help="Metres to the person at the start.")] = 2.5,
    flow: Annotated[bool, typer.Option(help="Whether the drone has a Flow deck.")] = True,
) -> None:
    """Serve a simulated Crazyflie with its deck, in real time, to any cflib program."""
    from deckpilot.dronesim.crazyflie import Crazyflie
    from deckpilot.dronesim.decks import ModelDeck, PerfectDeck
    from deckpilot.dronesim.server import Server
    from deckpilot.dronesim.world import World
    from deckpilot.errors import naming
    from deckpilot.evaluate.models import load_model
    from deckpilot.firmware.wifi import build_id_of
    from deckpilot.host.flash import read_image

    world = World(Crazyflie(seed, positioning=flow), scenario, seed, distance=distance)
    deck: ModelDeck | PerfectDeck = PerfectDeck(world)
    if not perfect:
        loaded = load_model(model)
        build_id = int(build_id_of(read_image(model)), 16) if model.is_dir() else 0
        with naming(model):
            deck = ModelDeck(world, loaded, build_id)
    ports = [port] if deck_port is None else [port, deck_port]
    say = partial(print, flush=True)
    with Server(world, deck, ports, say) as server, suppress(KeyboardInterrupt):
        options = zip(("--uri", "--deck"), server.addresses, strict=False)
        say(f"Ready for {' '.join(' '.join(pair) for pair in options)} (Ctrl-C ends it)")
        server.run(threading.Event())
