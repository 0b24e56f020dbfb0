"""Saving and loading, and what happens when files are bad."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

import qairn
from onnx_oracle import make_model
from small_models import IMAGE, convnet, noise

STAGES = {"dlc": qairn.convert, "bin": lambda path: qairn.compile(qairn.convert(path))}


@pytest.fixture(params=STAGES)
def make(request):
    """Makes a model of each kind that can be saved."""
    return STAGES[request.param]


def test_files_are_known_by_content(net, make):
    model = make(net)
    for name in ("a.dlc", "a.bin", "a"):
        assert type(qairn.load(model.save(name))) is type(model)


def test_saving_over_a_loaded_file_harms_neither(net, write, make):
    x, other = noise(*IMAGE), make(write(convnet(seed=1)))
    loaded = qairn.load(make(net).save("file"))
    other.save("file")
    np.testing.assert_array_equal(loaded(x)[0], make(net)(x)[0])
    reloaded = qairn.load("file")
    reloaded.save("file")
    for model in (reloaded, qairn.load("file")):
        np.testing.assert_array_equal(model(x)[0], other(x)[0])


def test_saves_keep_ordinary_permissions_and_links(net, make):
    make(net).save("file")
    assert Path("file").stat().st_mode == net.stat().st_mode
    Path("file").chmod(0o640)
    Path("link").symlink_to("file")
    make(net).save("link")
    assert Path("link").is_symlink() and Path("file").stat().st_mode & 0o777 == 0o640


def test_a_save_needs_its_folder(net, make):
    with pytest.raises(OSError, match="cannot write 'missing/file': its folder doesn't exist"):
        make(net).save("missing/file")


def test_cut_and_foreign_files_are_refused(net, make):
    whole = Path(make(net).save("file")).read_bytes()
    cuts = [whole[:length] for length in (0, 3, 60, len(whole) // 2, len(whole) - 1)]
    for content in [*cuts, b"text\n" * 100, net.read_bytes()]:
        Path("bad").write_bytes(content)
        with pytest.raises(qairn.LoadAssetError, match=r"^cannot load 'bad': "):
            qairn.load("bad")
    for path in ("missing", "."):
        with pytest.raises(qairn.LoadAssetError, match=f"cannot load '{path}'"):
            qairn.load(path)


def test_a_damaged_file_never_gives_other_results(net, make):
    x, model = noise(*IMAGE), make(net)
    whole, refused = Path(model.save("file")).read_bytes(), 0
    places = range(0, len(whole), 37)
    for place in places:
        path = Path(f"damaged{place}")
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(qairn.load(path)(x)[0], model(x)[0])
        except qairn.LoadAssetError:
            refused += 1
    assert refused > len(places) * 0.7


def test_a_stale_binary_is_compiled_again(net, monkeypatch, caplog):
    x = noise(*IMAGE)
    compiled = qairn.compile(qairn.convert(net))
    qairn.load(compiled.save())
    assert not caplog.messages
    monkeypatch.setenv("QAIRN_ISA", "portable")
    stale = qairn.load("net.bin")
    assert stale.isa == "portable"
    np.testing.assert_allclose(stale(x)[0], compiled(x)[0], rtol=1e-5)
    qairn.load(stale.save("net.bin"))
    assert sum("compiled 'net.bin' again" in note for note in caplog.messages) == (
        compiled.isa != "portable"
    )


def test_failing_commands_leave_nothing(cli, net, write):
    nodes = [make_node("Mystery", ["x"], ["y"], name="puzzle", domain="local")]
    write(make_model(nodes, {"x": noise(2)}), "odd.onnx")
    Path("cut.onnx").write_bytes(net.read_bytes()[:300])
    Path("cut.dlc").write_bytes(Path(qairn.convert(net).save()).read_bytes()[:300])
    np.save("good.npy", noise(*IMAGE))
    np.save("bad.npy", noise(1, 8, 10, 3))
    before = sorted(os.listdir())
    for command, words in {
        "convert odd.onnx": ["'odd.onnx'", "'puzzle'", "Mystery"],
        "convert cut.onnx -o out": ["'cut.onnx'"],
        "convert net.dlc -o out": ["'net.dlc'", "no source model"],
        "compile cut.dlc": ["'cut.dlc'"],
        "compile net.dlc --soc QCS6490": ["QCS6490"],
        "quantize net.dlc good.npy bad.npy": ["bad.npy", "NCHW"],
        "run net.dlc good.npy bad.npy -o out/deep": ["bad.npy", "[1, 3, 8, 10]"],
    }.items():
        done = cli(*command.split(), code=1)
        assert all(word in done.stderr for word in words), done.stderr
        assert (done.stdout, sorted(os.listdir())) == ("", before)
