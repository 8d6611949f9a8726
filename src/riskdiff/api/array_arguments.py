"""What a model of arrays takes from its caller."""

from typing import Any

import numpy as np

from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.measured import Arrays, read_arrays
from riskdiff.arrays.recognising import check_risk, holds_arrays
from riskdiff.errors import InputError


def open_arrays(codec: ArrayCodec, source: Any, risk: Any, statics: object = None) -> Arrays:
    refuse(statics=statics is not None)
    if not (holds_arrays(source) or isinstance(source, np.ndarray)):
        raise InputError(
            "This is a model of arrays. Give it an .npz, .npy or FITS file, a folder of images, "
            "or a dict with the key 'x'."
        )
    return read_arrays(source, check_risk(risk) if np.ndim(risk) == 0 else risk, codec.shape)


def refuse(**for_tables: Any) -> None:
    if given := [name for name, value in for_tables.items() if value]:
        raise InputError(f"--{given[0].replace('_', '-')} does not apply to arrays.")
