"""A skinned human body. `body.npz` comes from `tools/bake_body.py`, which gives its credit.

At rest the body faces along x, with its feet on z = 0 and its arms held out and down.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from deckpilot.compiled import Floats, Indices, compiled
from deckpilot.geometry import rotation

STANDARD_STATURE = 1.72


@dataclass(frozen=True, eq=False)
class Template:
    mean: Floats  # vertices, then joints, then the head's centre
    components: Floats
    faces: Indices
    weights: Floats  # vertex, bone
    bones: tuple[str, ...]
    parents: Indices
    hanging: Floats  # each bone's turn from rest to standing straight with hanging arms
    # For painting: each vertex's place on the mean body, then how far down an arm it is, in metres.
    landmarks: Floats


@cache
def template() -> Template:
    with (files(__package__) / "body.npz").open("rb") as file, np.load(file) as stored:
        mean, weights = stored["mean"], stored["weights"].astype(np.float32)
        bones = tuple(map(str, stored["bones"]))
        vertices, joints = (
            mean[: len(weights)],
            dict(zip(bones, mean[len(weights) :], strict=False)),
        )
        shoulder = joints["left_upper_arm"]
        on_arm = weights[:, ["arm" in bone or "hand" in bone for bone in bones]].sum(axis=1) > 0.3
        folded = np.where([False, True, False], np.abs(vertices), vertices)
        down_arm = np.linalg.norm(folded - shoulder, axis=1) * on_arm
        return Template(
            mean,
            stored["components"].astype(np.float32),
            stored["faces"].astype(np.int32),
            weights / weights.sum(axis=1, keepdims=True),
            bones,
            stored["parents"].astype(np.int32),
            np.array([_hanging_turn(bone, joints) for bone in bones], np.float32),
            np.column_stack([vertices, down_arm]).astype(np.float32),
        )


def _hanging_turn(bone: str, joints: dict[str, Floats]) -> Floats:
    side, _, part = bone.partition("_")
    ends = {
        "upper_arm": ("upper_arm", "forearm"),
        "forearm": ("forearm", "hand"),
        "hand": ("forearm", "hand"),
        "thigh": ("thigh", "foot"),
        "shin": ("thigh", "foot"),
    }
    if part not in ends:
        return np.eye(3, dtype=np.float32)
    x, y, z = joints[f"{side}_{ends[part][1]}"] - joints[f"{side}_{ends[part][0]}"]
    turn = rotation(0, np.arctan2(x, np.hypot(y, z)), -np.arctan2(y, -z))
    return turn.astype(np.float32)


@compiled
def skin(
    points: Floats, weights: Floats, parents: Indices, turns: Floats, hanging: Floats
) -> tuple[Floats, Floats, Floats]:
    """The vertices, and each bone's rotation and shift, for each joint's turn within its parent."""
    joints = points[len(weights) :]
    posed, rotations, shifts = turns.copy(), np.empty_like(turns), np.empty((len(turns), 3), "f4")
    for bone, parent in enumerate(parents):
        joint = joints[bone]
        if parent >= 0:
            posed[bone] = _product(posed[parent], turns[bone])
            joint = (rotations[parent] * joint).sum(axis=1) + shifts[parent]
        rotations[bone] = _product(posed[bone], hanging[bone])
        shifts[bone] = joint - (rotations[bone] * joints[bone]).sum(axis=1)
    vertices = np.zeros((len(weights), 3), np.float32)
    for vertex in range(len(weights)):
        for bone in range(len(parents)):
            if weights[vertex, bone] > 0:
                for axis in range(3):
                    moved = shifts[bone, axis]
                    for k in range(3):
                        moved += rotations[bone, axis, k] * points[vertex, k]
                    vertices[vertex, axis] += weights[vertex, bone] * moved
    return vertices, rotations, shifts


@compiled
def _product(a: Floats, b: Floats) -> Floats:
    return np.asarray(a[:, 0:1] * b[0] + a[:, 1:2] * b[1] + a[:, 2:3] * b[2])


@compiled
def vertex_normals(vertices: Floats, faces: Indices) -> Floats:
    normals = np.zeros_like(vertices)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        for axis in range(3):
            i, j = (axis + 1) % 3, (axis + 2) % 3
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            for corner in (a, b, c):
                normals[corner, axis] += cross
    return np.asarray(normals / (np.sqrt((normals**2).sum(axis=1)) + np.float32(1e-12))[:, None])
