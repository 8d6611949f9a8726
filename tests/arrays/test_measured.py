import zipfile

import numpy as np
import pytest
import torch
from astropy.io import fits
from astropy.table import Table
from PIL import Image

from riskdiff import InputError
from riskdiff.arrays import array_files, mapped
from riskdiff.arrays.measured import read_arrays
from riskdiff.arrays.recognising import holds_arrays

X = np.arange(3 * 4 * 6).reshape(3, 4, 6) / 7
ERR = 0.5 + X / 10


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_fits(name, *units):
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(name)


WRITERS = {
    "a.npz": lambda name: np.savez(name, x=X, err=ERR),
    "packed.npz": lambda name: np.savez_compressed(name, x=np.asfortranarray(X), err=ERR),
    "err.fits": lambda name: write_fits(name, fits.ImageHDU(X), fits.ImageHDU(ERR, name="ERR")),
    "var.FITS": lambda name: write_fits(name, fits.ImageHDU(ERR**2, name="VAR"), fits.ImageHDU(X)),
    "ivar.fits.gz": lambda name: write_fits(
        name, fits.ImageHDU(X, name="FLUX"), fits.ImageHDU(ERR**-2, name="IVAR")
    ),
    "each.fits": lambda name: write_fits(
        name,
        *(fits.ImageHDU(x, name="SCI") for x in X),
        *(fits.ImageHDU(err, name="ERR") for err in ERR),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_arrays(name):
    WRITERS[name](name)
    assert holds_arrays(name)
    x, err = (arrays := read_arrays(name)).values(None)
    assert arrays.shape == (4, 6)
    assert np.allclose(x, X.reshape(3, -1)) and np.allclose(err, ERR.reshape(3, -1))


def test_a_fits_table_is_no_array():
    write_fits("t.fits", fits.BinTableHDU(Table({"a": [1, 2]})), fits.ImageHDU(X))
    assert not holds_arrays("t.fits")


def test_no_weight_a_null_and_a_mask_are_gaps():
    counts = fits.ImageHDU(np.array([[1, 65535, 3]] * 3, np.uint16))
    counts.header["BLANK"] = 32767
    write_fits("a.fits", counts, fits.ImageHDU(np.array([[4.0, 4, 0]] * 3), name="IVAR"))
    assert read_arrays("a.fits").values(None)[1][0].tolist() == [0.5, np.inf, np.inf]
    masked = np.ma.masked_equal([[1, 2]] * 3, 2)
    assert read_arrays(masked, 0.1).values(None)[1][0].tolist() == [0.1, np.inf]


@pytest.mark.parametrize(
    ("suffix", "dtype", "shape", "mode"),
    [
        ("png", np.uint8, (4, 6), None),
        ("PNG", np.uint8, (4, 6), "P"),
        ("png", np.uint8, (4, 6), "RGBA"),
        ("png", np.uint8, (4, 6, 3), None),
        ("png", np.uint16, (4, 6), None),
        ("tif", np.float32, (4, 6), None),
    ],
)
def test_a_folder_of_images(tmp_path, suffix, dtype, shape, mode):
    x = (np.random.default_rng(0).random((3, *shape)) * (255 if dtype == np.uint8 else 999)).astype(
        dtype
    )
    for number, pixels in enumerate(x):
        image = Image.fromarray(pixels)
        (image.convert(mode) if mode else image).save(f"{number}.{suffix}")
    (tmp_path / "._0.png").write_text("macOS's own")
    (tmp_path / "notes.txt").write_text("no image")
    assert np.array_equal(read_arrays(tmp_path).x, x.transpose(0, 3, 1, 2) if x.ndim == 4 else x)


def test_images_of_unequal_size_are_named(tmp_path):
    Image.new("L", (6, 4)).save("a.png")
    Image.new("L", (6, 5)).save("b.png")
    with pytest.raises(InputError, match=r"b\.png is 5×6, but a\.png is 4×6"):
        read_arrays(tmp_path)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_pickles_are_never_loaded(tmp_path):
    np.savez("a.npz", x=np.array([Trap()]))
    np.save("a.npy", np.array([Trap()]))
    for name in ("a.npz", "a.npy"):
        with pytest.raises(InputError, match="pickled"):
            read_arrays(name)
    assert not (tmp_path / "sprung").exists()


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(monkeypatch):
    np.savez_compressed("a.npz", x=X)
    monkeypatch.setattr(array_files, "MOST_BYTES", 100)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(InputError, match="the limit is"):
        read_arrays("a.npz")


def test_a_damaged_file_is_named(tmp_path):
    np.savez("a.npz", x=X)
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:300])
    with pytest.raises(InputError, match=r"Cannot read a\.npz"):
        read_arrays("a.npz")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"images": X}, "under the key 'x'"),
        ({"x": X[0, 0]}, r"shape \(6,\)"),
        ({"x": [X[0], X[1, :2]]}, "differ in size"),
        ({"x": X + 1j}, "real numbers"),
        ({"x": np.broadcast_to(0.0, (3, 2000, 2000))}, "4,000,000 cells"),
        ({"x": np.zeros((3, 8, 8, 3))}, "channels last"),
        ({"x": np.where(X > 9, np.inf, X)}, "Array 2 has an infinite value"),
        ({"x": X, "err": ERR - 0.6}, "Array 0 has a negative error"),
        ({"x": X, "err": np.nan}, "error is NaN"),
        ({"x": X, "err": np.ones(3)}, r"does not broadcast.*\(3, 1, 1\)"),
        ({"x": X, "kernel": np.ones((2, 3, 3))}, r"kernel has the shape \(2, 3, 3\)"),
        ({"x": X, "kernel": np.full((3, 3), np.nan)}, "not finite"),
        ({"x": X[:, 0], "matrix": np.ones((5, 2))}, r"\(N, L, D\)"),
        ({"x": X[:, 0], "matrix": np.ones((6, 2)), "kernel": np.ones(3)}, "not both"),
        ({"x": X, "operator": torch.square}, "must be linear"),
        ({"x": X, "operator": lambda x: x[:, ::2]}, "under the key 'shape'"),
    ],
)
def test_bad_arrays_get_an_error_that_names_the_cause(fields, message):
    with pytest.raises(InputError, match=message):
        read_arrays(fields)


def test_a_misspelt_key_is_named():
    with pytest.warns(UserWarning, match="'error'"):
        read_arrays({"x": X, "error": ERR})


def test_large_and_shared_fields_are_not_copied(monkeypatch):
    monkeypatch.setattr(mapped, "CELLS_IN_MEMORY", 10)
    np.savez("a.npz", x=X[:, 0], err=0.1, matrix=np.ones((6, 2)))
    taken = read_arrays("a.npz").take(np.array([2, 0]))
    assert isinstance(taken.x, np.memmap) and np.array_equal(taken.x, X[[2, 0], 0])
    assert taken.err.strides[0] == taken.operator.matrix.stride(0) == 0
