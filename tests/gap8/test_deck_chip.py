"""The simulated deck's boot state, supply, timers, pins and UART."""

import pytest
from deck_programs import Scenes, shown

from deckpilot.errors import DeckpilotError
from deckpilot.gap8.deck import SimulatedDeck
from deckpilot.gap8.image import flash_image
from deckpilot.gap8.simulator import SimulatorFault

BYTE = 10 / 115_200
BOOT_HZ = 1525 * 32_768
SCENES = {
    "handover": "show(R(GATES)); show(R(TIMER)); show(R(PADS + 4)); show(R(UART + 0x24));"
    "show(R(GAP8_FC_FLL + 4)); show(R(GAP8_FC_FLL + 8));",
    "deaf": "queue(UART, buffer, 4, 0); pause(1000); show(R(UART + 4));",
    "released": "R(PADS + 4) |= 1u << 30; pause(100000); R(GPIO) |= 1 << 25; pause(1000);",
    "full_speed": "ask_voltage(1200); await(37); gap8_cluster_start(); fll(GAP8_FC_FLL, 250e6);"
    "fll(GAP8_CLUSTER_FLL, 175e6);",
    "same_level": "R(LEVELS) = 13; R(PMU) = 1 << 18 | 7; await(37); show(1);",
    "periodic": "R(TIMER + 0x10) = 4999; R(TIMER) = 9 << 8 | 0x57;"
    "for (int i = 1; i < 5; i++) { sleep_on(10); led(i & 1); }",
    "wrap": "R(TIMER) = 0; R(TIMER + 8) = -25000000; R(TIMER + 0x10) = 25000000; R(TIMER) = 5;"
    "sleep_on(10); led(1); show(R(TIMER + 8));",
    "passed": "R(TIMER) = 0; R(TIMER + 8) = 2; R(TIMER + 0x10) = 1; R(TIMER) = 5;"
    "sleep_on(10); led(1);",
    "reference": "R(TIMER + 0x10) = 16384; R(0x200400) = 0x87; fll(GAP8_FC_FLL, 10e6);"
    "sleep_on(10); led(1);",
    "led_pad": "R(PADS) &= ~(3 << 12); led(1); pause(1000); R(PADS) |= 1 << 12;",
    "send": 'queue(UART + TX, "abc", 3, 0); queue(UART + TX, "de", 2, 0); show(R(UART + TX + 8));'
    'await(9); await(9); show(R(UART + 0x20)); pause(1000); queue(UART + TX, "f", 1, 0);',
    "ring": "hear(); pause(1000); queue(UART, buffer, 4, 1); await(8); led(1); pause(1000);"
    "show(R(UART + 4)); R(UART + 8) = 0x20; show(R(UART + 8));",
}
FAULTS = {
    "fast_fc": ("fll(GAP8_FC_FLL, 151e6);", "limit of 150000000 at 1000 mV"),
    "fast_cluster": ("fll(GAP8_CLUSTER_FLL, 88e6);", "limit of 87000000 at 1000 mV"),
    "between": ("ask_voltage(1100); await(37); fll(GAP8_FC_FLL, 201e6);", "200000000 at 1100"),
    "unsettled": ("ask_voltage(1200); fll(GAP8_FC_FLL, 200e6);", "at 1000 mV"),
    "lowered": (
        "ask_voltage(1200); await(37); fll(GAP8_FC_FLL, 200e6); R(PMU) = 1 << 18 | 7;",
        "at 1000 mV",
    ),
    "smaller_divider": (
        "R(GAP8_FC_FLL + 4) = 0x90002FAF; fll(GAP8_FC_FLL, 50e6);",
        r"clock of 39\d{7} Hz",
    ),
    "overvolt": ("ask_voltage(1250);", "supply of 1250 mV"),
    "pmu_busy": ("ask_voltage(1200); ask_voltage(1200);", "before the last one"),
    "deep_sleep": ("R(PMU) = 1 << 16 | 7;", "PMU command"),
    "cascade": ("R(TIMER) = 1u << 31;", "timer mode"),
    "interrupts": ('__asm__ volatile("csrsi 0x300, 8");', "enabling interrupts"),
    "contention": ("R(GPIO) |= 1 << 18;", "GPIO 18 made an output"),
    "gated": ("queue(I2C + TX, out, 1, 0);", "unit 5 while its clock is gated"),
    "stack_buffer": ("char text[4] = {0}; queue(UART + TX, text, 4, 0);", "outside L2"),
    "empty": ("queue(UART + TX, out, 0, 0);", "0 bytes"),
    "huge": ("queue(UART, buffer, 1 << 17, 0);", "131072 bytes"),
    "third": ("for (int i = 0; i < 3; i++) queue(UART, buffer, 4, 0);", "third buffer"),
    "other_unit": (
        "R(0x1A102780) |= 64; queue(0x1A102300, buffer, 4, 0);",
        "unit 6, which is not modelled",
    ),
    "stale_divider": ("fll(GAP8_FC_FLL, 100e6); queue(UART + TX, out, 1, 0);", r"230\d+ baud"),
    "stale_receiver": ("hear(); fll(GAP8_FC_FLL, 100e6); queue(UART, out, 1, 0);", r"230\d+ baud"),
    "parity": ("R(UART + 0x24) |= 1; queue(UART + TX, out, 1, 0);", "UART format"),
    "uart_pad": ("R(PADS + 4) |= 1u << 30; queue(UART + TX, out, 1, 0);", "UART used while pad 31"),
    "onto_code": ("hear(); queue(UART, (void *)main, 4, 0);", "holds code"),
    "unread_events": ("queue(UART + TX, out, 1, 1);", "queue full"),
}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    statements = SCENES | {name: code for name, (code, _) in FAULTS.items()}
    return Scenes(tmp_path_factory.mktemp("chip"), statements)


def test_the_bootloader_leaves_its_links_and_its_tick_running(scenes):
    deck = scenes.run("handover", 0.001)
    assert shown(deck) == [0b11100, 0x15, 0x0F010000, 433 << 16 | 0x306, 0x840005F5, 0x81004107]
    assert (deck.millivolts, deck.cluster_hz) == (1000, 0)


def test_full_speed_follows_the_full_voltage(scenes):
    deck = scenes.run("full_speed", 0.01)
    assert deck.millivolts == 1200
    assert deck.cluster_hz == pytest.approx(175e6, rel=2e-4)


def test_a_voltage_takes_effect_only_when_its_level_is_entered(scenes):
    deck = scenes.run("same_level", 0.001)
    assert (shown(deck), deck.millivolts) == ([1], 1000)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("periodic", [50_000 * n / BOOT_HZ for n in (1, 2, 3, 4)]),
        ("wrap", [50e6 / BOOT_HZ]),
        ("passed", [2**32 / BOOT_HZ]),
        ("reference", [0.5]),
        ("led_pad", [0.001]),
    ],
)
def test_the_led_changes_when_the_timer_says(scenes, name, times):
    deck = scenes.run(name, times[-1] + 0.1)
    assert [time for time, _ in deck.led] == pytest.approx(times, abs=4e-5, rel=1e-5)
    assert [on for _, on in deck.led] == [index % 2 == 0 for index in range(len(times))]


def test_time_does_not_depend_on_how_a_run_is_divided(scenes):
    whole, divided = scenes.run("periodic", 0.005), scenes.run("periodic")
    for _ in range(500):
        divided.run(0.00001)
    assert divided.led == whole.led
    assert divided.time == pytest.approx(0.005, abs=1e-7)


def test_queued_buffers_leave_back_to_back(scenes):
    deck = scenes.run("send", 0.01)
    (first_time, first), (second_time, second) = deck.uart_read()
    assert (first, second, deck.uart_read()) == (b"abcde", b"f", [])
    assert second_time - first_time == pytest.approx(4 * BYTE + 0.001, abs=3e-5)
    assert shown(deck) == [0x30, 1]  # Two buffers at first; still sending after the last event.


def test_a_continuous_buffer_wraps_and_earlier_bytes_are_lost(scenes):
    deck = scenes.run("ring")
    deck.uart_write(b"lost")
    deck.run(0.002)
    deck.uart_write(b"12345")
    deck.run(0.01)
    assert scenes.buffer(deck, 4) == b"5234"
    assert deck.led[0][0] == pytest.approx(0.002 + 4 * BYTE, abs=5e-6)
    assert shown(deck) == [3, 0]


def test_the_uart_is_deaf_while_the_hyperbus_has_its_pad(scenes):
    deck = scenes.run("deaf", 0.0001)
    deck.uart_write(b"lost")
    deck.run(0.002)
    assert shown(deck) == [4]


def test_a_lighthouse_deck_tolerates_no_driver_on_its_wire(scenes):
    with pytest.raises(SimulatorFault, match=r"against the Lighthouse deck, at 0\.05"):
        scenes.run("handover", 0.2, lighthouse=True)
    with pytest.raises(SimulatorFault, match=r"against the Lighthouse deck, at 0\.10"):
        scenes.run("released", 0.2, lighthouse=True)


def test_interrupts_are_on_at_the_handover(scenes):
    image, turn_off = flash_image(scenes.program), (0x30047073).to_bytes(4, "little")
    assert image.count(turn_off) == 1
    careless = image.replace(turn_off, (0x13).to_bytes(4, "little"))
    with pytest.raises(SimulatorFault, match="interrupts are still on"):
        SimulatedDeck(careless).run(0.001)
    SimulatedDeck(careless, lenient=True).run(0.001)


@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_their_cause_and_stay(scenes, name):
    deck = scenes.run(name)
    deck.uart_write(b"U" * 5)
    for _ in range(2):
        with pytest.raises(SimulatorFault, match=FAULTS[name][1]):
            deck.run(0.01)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
def test_a_run_needs_a_real_duration(scenes, seconds):
    with pytest.raises(DeckpilotError, match="finite time"):
        scenes.run("handover", seconds)
