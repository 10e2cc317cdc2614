"""Asking the deck which sensor it has."""

import secrets

import numpy as np

from deckpilot.choices import Camera
from deckpilot.data.bayer import sensor_of
from deckpilot.firmware.messages import Message, SensorRequest, SensorSample, StatusRequest
from deckpilot.host.drone import MessageLink


class SensorInquiry:
    """A link that asks for a sample beside each request for a status, until it has one."""

    def __init__(self, link: MessageLink) -> None:
        self._link, self._token = link, secrets.randbits(32)
        self._answer: SensorSample | None = None

    def send(self, message: Message) -> None:
        self._link.send(message)
        if isinstance(message, StatusRequest) and not self.has_sample:
            self._link.send(SensorRequest(self._token))

    def receive(self) -> list[Message]:
        messages = self._link.receive()
        for message in messages:
            if isinstance(message, SensorSample) and message.token == self._token:
                self._answer = message
        return messages

    @property
    def is_pending(self) -> bool:
        """False too for an older image, which never answers."""
        return self._answer is not None and not self.has_sample

    @property
    def has_sample(self) -> bool:
        return self._answer is not None and len(self._answer.rest) >= 8

    @property
    def sensor(self) -> Camera | None:
        """None unless the sample leaves no doubt."""
        rest = self._answer.rest if self._answer else b""
        sample = np.frombuffer(rest, "<u2", len(rest) // 8 * 4).reshape(-1, 4)
        return sensor_of(sample.astype(np.int64)) if len(sample) else None
