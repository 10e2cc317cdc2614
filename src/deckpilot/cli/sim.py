import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from deckpilot.cli.common import Live, PerChannel
from deckpilot.cli.model_options import InputScale, ViewOption

SCENARIO_HELP = (
    "stand, kneel, walk, leave, turn, child, seated, approach, close, bystander, crossing, empty, "
    "wall, corridor or bend."
)
LAB_HELP = "A tidy, evenly lit room, as in the paper."
PERFECT_HELP = "The true pose, in place of a model."
MULTIRANGER_HELP = "Fit a Multi-ranger deck."


def sim(
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1; 0 is any free one.")],
    deck_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="A second port, to rehearse radio plus Wi-Fi."),
    ] = None,
    scenario: Annotated[str, typer.Option(help=SCENARIO_HELP)] = "stand",
    seed: Annotated[int, typer.Option(help="Draws the person, the room and the noise.")] = 0,
    lab: Annotated[bool, typer.Option("--lab", help=LAB_HELP)] = False,
    model: Annotated[
        Path,
        typer.Option(help="The deck's model: a checkpoint, ONNX or TFLite file, or build folder."),
    ] = Path("default"),
    perfect: Annotated[bool, typer.Option("--perfect", help=PERFECT_HELP)] = False,
    distance: Annotated[float, typer.Option(help="Metres to the person at the start.")] = 2.5,
    flow: Annotated[bool, typer.Option(help="Whether the drone has a Flow deck.")] = True,
    plain_floor: Annotated[
        bool, typer.Option("--plain-floor", help="The Flow deck measures no speed until it flies.")
    ] = False,
    multiranger: Annotated[bool, typer.Option("--multiranger", help=MULTIRANGER_HELP)] = False,
    brushless: Annotated[bool, typer.Option("--brushless", help="It has to be armed.")] = False,
    view: ViewOption = None,
    input_scale: InputScale = None,
    mean: PerChannel = "0",
    std: PerChannel = "1",
    live: Live = False,
) -> None:
    """Serve a simulated Crazyflie with its deck, in real time, to any cflib program."""
    from deckpilot.dronesim.crazyflie import Crazyflie
    from deckpilot.dronesim.decks import ModelDeck, PerfectDeck
    from deckpilot.dronesim.server import Server
    from deckpilot.dronesim.spectator import Spectator
    from deckpilot.dronesim.world import World
    from deckpilot.flying.choice import open_model
    from deckpilot.frontends.scaling import InputScaling
    from deckpilot.live import LiveView

    drone = Crazyflie(
        seed,
        auto_arm=not brushless,
        positioning=flow,
        plain_floor=plain_floor,
        multiranger=multiranger,
    )
    world = World(drone, scenario, seed, lab=lab, distance=distance)
    deck: ModelDeck | PerfectDeck = PerfectDeck(world)
    if not perfect:
        onnx, _, expected = open_model(model, view, InputScaling.parsed(input_scale, mean, std))
        deck = ModelDeck(world, onnx, int(expected.build_id or "0", 16))
    ports = [port] if deck_port is None else [port, deck_port]
    live_view = LiveView("Simulator") if live else None
    spectator = Spectator(deck, live_view.show) if live_view else None

    def say(text: str) -> None:
        print(text, flush=True)
        if spectator:
            spectator.say(text)

    with Server(world, deck, ports, say) as server, suppress(KeyboardInterrupt):
        options = zip(("--uri", "--deck"), server.addresses, strict=False)
        say(f"Ready for {' '.join(' '.join(pair) for pair in options)} (Ctrl-C ends it)")
        if spectator:
            server.on_step = spectator.step
        server.run(threading.Event())
    if live_view:
        live_view.close()
