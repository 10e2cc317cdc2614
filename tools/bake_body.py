"""Writes src/deckpilot/scene/body.npz from the Anny body model: pip install anny==0.6.2

Anny takes minutes to load and much disk, so the renderer ships this summary of it: a coarse mesh,
16 bones, and the principal components of 300 adults. Anny is by NAVER (Apache-2.0), and its mesh
is the MakeHuman community's (CC0).
"""

from pathlib import Path

import anny
import numpy as np
import torch

ADULTS, COMPONENTS = 300, 8
LIMBS = {
    "upper_arm": "upperarm01",
    "forearm": "lowerarm01",
    "hand": "wrist",
    "thigh": "upperleg01",
    "shin": "lowerleg01",
    "foot": "foot",
}
BONES = {"pelvis": "root", "chest": "spine03", "neck": "neck01", "head": "head"} | {
    f"{side}_{ours}": f"{theirs}.{side[0].upper()}"
    for side in ("left", "right")
    for ours, theirs in LIMBS.items()
}


def main():
    model = anny.Anny(topology="notoes_collapse10pc").to(dtype=torch.float32)
    kept = [model.bone_labels.index(name) for name in BONES.values()]

    def owner(bone):
        return kept.index(bone) if bone in kept else owner(model.bone_parents[bone])

    owners = np.array([owner(bone) for bone in range(model.bone_count)])
    weights = np.zeros((len(model.vertex_bone_weights), len(BONES)), np.float32)
    vertex = np.arange(len(weights))[:, None]
    np.add.at(weights, (vertex, owners[model.vertex_bone_indices]), model.vertex_bone_weights)

    random = np.random.default_rng(0)
    spans = {"age": (0.62, 1.0), "height": (0.25, 0.55), "proportions": (0.1, 0.9)}
    traits = {
        name: torch.tensor(random.uniform(*spans.get(name, (0, 1)), ADULTS), dtype=torch.float32)
        for name in model.phenotype_labels
    }
    rest = model(phenotype_kwargs=traits)
    vertices, joints = rest["rest_vertices"].numpy(), rest["rest_bone_heads"].numpy()[:, kept]
    skull = vertices[:, weights[:, list(BONES).index("head")] > 0.5]
    head_centre = (skull.min(axis=1) + skull.max(axis=1))[:, None] / 2
    points = np.concatenate([vertices, joints, head_centre], axis=1)
    points = points[..., [1, 0, 2]] * [-1, 1, 1]  # to x forward, y left, z up
    points[..., 2] -= points[..., 2].min(axis=1, keepdims=True)
    points *= 1.72 / points[..., 2].max(axis=1)[:, None, None]  # the renderer draws the stature

    mean = points.mean(axis=0)
    _, spread, axes = np.linalg.svd((points - mean).reshape(ADULTS, -1), full_matrices=False)
    components = axes[:COMPONENTS] * spread[:COMPONENTS, None] / np.sqrt(ADULTS)
    np.savez_compressed(
        Path(__file__).parents[1] / "src/deckpilot/scene/body.npz",
        mean=mean.astype(np.float32),  # vertices, then joints, then the head's centre
        components=components.reshape(COMPONENTS, -1, 3).astype(np.float16),
        faces=model.faces.numpy().astype(np.int16),
        weights=weights.astype(np.float16),
        bones=list(BONES),
        parents=[-1, *(owner(model.bone_parents[bone]) for bone in kept[1:])],
    )


if __name__ == "__main__":
    main()
