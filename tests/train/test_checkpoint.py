import pytest
import torch

from deckpilot.train.checkpoint import MAX_BYTES, load_checkpoint, save_checkpoint
from deckpilot.train.frontnet import Architecture, untrained
from front_end import count_refusals, refused


@pytest.fixture(scope="module")
def model():
    return untrained(Architecture("160x16", stateful=True), 0)


@pytest.fixture
def path(model, tmp_path):
    save_checkpoint(model, tmp_path / "model.pt")
    return tmp_path / "model.pt"


def assert_same(loaded, model):
    assert loaded.architecture == model.architecture
    assert not loaded.training
    inputs = 255 * torch.rand(1, 1, 96, 160), torch.ones(1)
    assert torch.equal(loaded(*inputs), model(*inputs))


def test_round_trip(model, path):
    assert_same(load_checkpoint(path), model)
    first = path.read_bytes()
    save_checkpoint(model, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "content",
    [
        lambda model: model.state_dict(),
        lambda model: {"state_dict": model.state_dict(), "epoch": 3},
        lambda model: {"model": model.state_dict(prefix="module.")},
    ],
)
def test_weights_as_users_save_them(model, path, content):
    torch.save(content(model), path)
    assert_same(load_checkpoint(path), model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.update(deckpilot_checkpoint=2), "version is 2"),
        (lambda file: file["architecture"].update(head="new"), "architecture is unknown"),
        (lambda file: file["architecture"].update(stateful=False), "'fc.weight'"),
        (lambda file: file["model"].pop("bn.bias"), "'bn.bias'"),
        (lambda file: file["model"]["fc.bias"].fill_(torch.nan), "'fc.bias' holds NaN"),
        (lambda file: file["model"]["bn.running_var"].neg_(), "negative variances"),
        (lambda file: file["model"].update({"fc.bias": torch.arange(4)}), "not plain float"),
    ],
)
def test_unusable_checkpoints(path, change, cause):
    content = torch.load(path)
    change(content)
    torch.save(content, path)
    with refused(path, cause):
        load_checkpoint(path)


@pytest.mark.parametrize("content", [torch.nn.Linear(2, 2).state_dict(), [1], {"epoch": 1}, {}])
def test_foreign_checkpoints(path, content):
    torch.save(content, path)
    with refused(path, "not a Frontnet checkpoint"):
        load_checkpoint(path)


def test_pickled_code_is_not_run(path):
    class Touches:
        def __reduce__(self):
            return type(path).touch, (path.with_name("ran"),)

    torch.save({"model": Touches()}, path)
    with refused(path, "could run code"):
        load_checkpoint(path)
    assert not path.with_name("ran").exists()


def test_truncated_huge_and_missing_files(path):
    for size, cause in ((100_000, "truncated"), (0, "truncated"), (MAX_BYTES + 1, "larger than")):
        with path.open("r+b") as file:
            file.truncate(size)
        with refused(path, cause):
            load_checkpoint(path)
    with refused("absent.pt", "no such file"):
        load_checkpoint(path.with_name("absent.pt"))


@pytest.mark.parametrize("zipped", [True, False])
def test_mutated_checkpoints_are_read_or_refused(path, zipped):
    torch.save(torch.load(path), path, _use_new_zipfile_serialization=zipped)
    assert count_refusals(path.read_bytes(), path, load_checkpoint, 80, span=6000)
