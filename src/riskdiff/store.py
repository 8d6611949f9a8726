"""A saved model: a folder of safetensors, JSON and YAML, from which no code is run."""

import hashlib
import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import yaml
from safetensors import SafetensorError
from safetensors.torch import load_model, save_file

from riskdiff.codec import Codec
from riskdiff.columns.schema import Schema
from riskdiff.diffusion.samplers import Sampler
from riskdiff.errors import InputError
from riskdiff.files import SCRATCH, atomic, atomic_folder, check_writable, current_file
from riskdiff.imports import add_code_dirs, code_dirs
from riskdiff.models import GenerativeModel, MixtureModel
from riskdiff.moved import current
from riskdiff.observation.tokens import Tokens
from riskdiff.seeds import seeded
from riskdiff.tables.table_codec import TableCodec

FORMAT = 3
MANIFEST = "model.json"
CONFIG = "config.yaml"
CODEC = "codec.json"
WEIGHTS = "weights.safetensors"
SCHEMA = "schema.yaml"
REPORT = "report.html"
FILES = {MANIFEST, CONFIG, CODEC, WEIGHTS, SCHEMA, REPORT}

TRUSTED = (
    "riskdiff.methods.",
    "riskdiff.models.",
    "riskdiff.networks.",
    "riskdiff.observation.noise.",
    "riskdiff.diffusion.sde.",
    "riskdiff.diffusion.samplers.",
    "riskdiff.diffusion.guidance.",
    "riskdiff.tables.table_codec.",
    "riskdiff.tables.structured.",
    "riskdiff.series.series_codec.",
    "riskdiff.arrays.array_codec.",
)
"""The modules whose classes a model may name. None of them touches a file or the network."""


MODELS = {
    "Diffusion": "ScoreModel",
    "Standard": "ScoreModel",
    "CleanOnly": "ScoreModel",
    "RiskSensitive": "ScoreModel",
    "RiskConditional": "RiskConditionalModel",
    "RiskRegressor": "RiskRegressorModel",
    "RiskVariable": "RiskVariableModel",
    "Posterior": "AmortisedModel",
    "XD": "MixtureModel",
}
"""Format 1 names a method, and holds the weights of this model."""
PARTS = ("sde", "noise", "backbone")


@dataclass(frozen=True)
class Saved:
    config: dict[str, Any]
    """The nodes `model` and `sampler`. Nothing about the data."""
    model: GenerativeModel
    sampler: Sampler
    codec: Codec
    report: str | None = None

    @classmethod
    def trained(
        cls, cfg: Any, method: Any, sampler: Sampler, codec: Codec, report: str | None = None
    ) -> Self:
        """Keep a method's model. A user's own method may change sampling, so is kept whole."""
        from omegaconf import OmegaConf

        config: Any = {
            k: OmegaConf.to_container(cfg[k], resolve=True) for k in ("method", "sampler")
        }
        node, model, sizes = config["method"], method, method.model.sizes
        if type(method).__module__.startswith("riskdiff.methods."):
            model = method.model
            node = dict.fromkeys(sizes) | _model_node(type(model).__name__, node)
            if isinstance(model, MixtureModel):
                node.pop("backbone", None)
        node = _with_sizes(node, sizes)
        if config["sampler"].get("steps", 0) is None:
            config["sampler"]["steps"] = sampler.steps
        config = {"model": node, "sampler": config["sampler"]}
        if method.layout.tokens != codec.layout.tokens:  # An earlier release began the run.
            config["tokens"] = json.loads(json.dumps([*map(asdict, method.layout.tokens)]))
        return cls(config, model, sampler, codec, report)


def save(folder: Path, saved: Saved) -> None:
    """Write the whole folder or nothing."""
    check_destination(folder)
    codec = saved.codec
    with atomic_folder(folder.resolve()) as written:
        _write(written / CONFIG, yaml.safe_dump(saved.config, sort_keys=False))
        _write(written / CODEC, json.dumps(codec.state(), indent=1))
        try:
            save_file(_own_copies(saved.model.state_dict()), written / WEIGHTS)
        except SafetensorError as error:  # Such as a full disk.
            raise OSError(f"Cannot write {folder / WEIGHTS}: {error}") from None
        # safetensors makes its file private, which would keep a shared model from loading.
        (written / WEIGHTS).chmod((written / CONFIG).stat().st_mode)
        if saved.report is not None:
            _write(written / REPORT, saved.report)
        manifest = {
            "format": FORMAT,
            "riskdiff": version("riskdiff"),
            "codec": f"{type(codec).__module__}.{type(codec).__qualname__}",
            "sha256": {file.name: _sha256(file) for file in sorted(written.iterdir())},
        }
        _write(written / MANIFEST, json.dumps(manifest, indent=1))
        if isinstance(codec, TableCodec):
            codec.schema.write(written / SCHEMA)


def _own_copies(weights: dict[str, Any]) -> dict[str, Any]:
    """safetensors refuses views of one buffer, which is how cuDNN holds a recurrent layer.

    A tensor with two names is kept once, as `load_model` expects.
    """
    names = {(t.data_ptr() or name, t.shape): name for name, t in weights.items()}
    return {name: weights[name].cpu().contiguous().clone() for name in names.values()}


def save_schema(folder: Path, schema: Schema) -> Path:
    """Write a schema where a model would have it or, if one is there, beside that model."""
    path = folder / SCHEMA if _manifest(folder) is None else Path(f"{folder.resolve()}.{SCHEMA}")
    with atomic(path) as written:
        schema.write(written)
    return path


def check_destination(folder: Path) -> None:
    """Refuse a path at which saving would destroy anything but an earlier model, or fail."""
    nearest = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file. A model is saved as a folder: choose another path.")
    if folder.resolve() == Path.cwd():
        raise InputError("A model needs a folder of its own, not the current one.")
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    names = {name for name in names if not name.startswith(SCRATCH)}
    if names - {SCHEMA} and _manifest(folder) is None:
        raise InputError(f"{folder} is not empty and is not a riskdiff model. Choose another path.")
    if others := sorted(names - FILES):
        raise InputError(
            f"Replacing the model in {folder} would delete {others[0]}, which is no part of it. "
            "Move that, or choose another path."
        )
    check_writable(folder)


def load(folder: Path, trust: bool = False, config_dir: Path | None = None) -> Saved:
    """Build the model on the CPU. With `trust`, it may name classes from outside riskdiff."""
    manifest = _manifest(folder)
    if manifest is None:
        inner = f" Try {folder / 'model'}." if _manifest(folder / "model") else ""
        problem = f"it has no valid {MANIFEST}" if folder.exists() else "it does not exist"
        raise InputError(f"{folder} is not a riskdiff model: {problem}.{inner}")
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder} was saved by a newer riskdiff ({manifest['riskdiff']}), in format "
            f"{manifest['format']}. This one reads format {FORMAT}: upgrade riskdiff."
        )
    add_code_dirs(code_dirs(config_dir))
    try:
        return _build(folder, manifest, trust)
    except InputError as error:
        raise InputError(f"Cannot load {folder}: {error}") from None
    except Exception as error:  # A damaged file can fail in any of the libraries that read it.
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"The model in {folder} is damaged ({type(error).__name__}: {cause}). "
            "Copy it again, or fit it again."
        ) from error


def _build(folder: Path, manifest: dict[str, Any], trust: bool) -> Saved:
    checksums = manifest.get("sha256") or {WEIGHTS: manifest["weights_sha256"]}

    def checked(name: str) -> Path:
        path = current_file(folder, name)
        is_covered = manifest["format"] > 1 or name == WEIGHTS
        if is_covered and _sha256(path) != checksums[name]:
            raise ValueError(f"{name} does not match its checksum")
        return path

    if not trust:
        _check_targets({"_target_": manifest["codec"]})
    config = yaml.safe_load(_read(checked(CONFIG)))
    codec = resolve_name(manifest["codec"]).from_state(json.loads(_read(checked(CODEC))))
    if manifest["format"] == 1:
        config = _from_format_1(config, codec.layout.cells)
    if not trust:
        _check_targets(config)
    for key, target in _leaves(config):
        if key == "_target_" and not find_spec(package := target.partition(".")[0]):
            raise InputError(
                f"it names {target}, and Python cannot find {package}. Name its folder with "
                "--config-dir (config_dir in Python)."
            )
    layout = codec.layout
    if "tokens" in config:
        layout = replace(layout, tokens=tuple(Tokens(**column) for column in config["tokens"]))
    with seeded("load"):
        model = _make(config["model"] | {"_partial_": True})(layout=layout)
    load_model(model, checked(WEIGHTS))
    report = None
    try:
        report = _read(checked(REPORT))
    except ValueError:
        warnings.warn(f"{folder / REPORT} has changed, and is left out of the model.", stacklevel=1)
    except (FileNotFoundError, KeyError):
        pass
    return Saved(config, model.eval(), _make(config["sampler"]), codec, report)


def _make(node: Any) -> Any:
    """Build a `_target_` node. Hydra is slow to import, so it is left what only it can build."""
    if not isinstance(node, dict):
        return [_make(item) for item in node] if isinstance(node, list) else node
    special = {key for key in node if str(key).startswith("_")} - {"_target_", "_partial_"}
    if special or "${" in str(node) or not _is_trusted(node.get("_target_", "")):
        from hydra.utils import instantiate

        return instantiate(node, _convert_="all")
    arguments = {key: _make(value) for key, value in node.items() if not key.startswith("_")}
    make = partial(resolve_name(node["_target_"]), **arguments)
    return make if node.get("_partial_") else make()


def _model_node(name: str, method: dict[str, Any]) -> dict[str, Any]:
    return {"_target_": f"riskdiff.models.{name}"} | {k: method[k] for k in PARTS if k in method}


def _with_sizes(node: dict[str, Any], sizes: dict[str, Any]) -> dict[str, Any]:
    """State each size that a node leaves to a default, since defaults may change."""
    stated = dict(node)
    for key in node.keys() & sizes.keys():
        if isinstance(node[key], dict):
            stated[key] = _with_sizes(node[key], sizes[key])
        elif node[key] is None:
            stated[key] = sizes[key]
    return stated


def _from_format_1(config: dict[str, Any], cells: int) -> dict[str, Any]:
    """Name the model in place of its method, with the sizes that were then the defaults."""
    node = method = config["method"]
    package, _, name = method["_target_"].rpartition(".")
    factors = min(cells, method.get("factors") or max(16, round(3 * cells**0.5)))
    mixture = {"factors": factors, "components": max(4, min(32, 192 // factors))}
    if f"{package}.".startswith("riskdiff.methods."):
        node = _model_node(MODELS[name], method)
        node |= {key: method.get(key) for key in mixture if name == "Posterior"}
    is_mlp = method.get("backbone", {}).get("_target_", "").startswith("riskdiff.networks.")
    backbone = {"width": min(512, max(128, 2 * cells))} if is_mlp else {}
    node = _with_sizes(node, mixture | {"backbone": backbone})
    return {"model": node, "sampler": config["sampler"]}


def _check_targets(config: Any) -> None:
    for key, value in _leaves(config):
        # An interpolation could spell any target, or read the environment.
        if "${" in str(value) or (key == "_target_" and not _is_trusted(str(value))):
            raise InputError(
                f"it names {value!r}, which is not one of riskdiff's own classes, and loading it "
                "would run that code. If you trust its source, pass --trust (trust=True in Python)."
            )


def _is_trusted(target: str) -> bool:
    target = current(target)
    try:
        named = resolve_name(target) if target.startswith(TRUSTED) else None
    except (AttributeError, ImportError, ValueError):
        return False
    # A path may lead through one of our modules to anything that the module imports.
    return isinstance(named, type) and f"{named.__module__}.".startswith(TRUSTED)


def _leaves(node: Any, key: Any = None) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict):
        for inner_key, value in node.items():
            yield from _leaves(value, inner_key)
    elif isinstance(node, list | tuple):
        for value in node:
            yield from _leaves(value, key)
    else:
        yield key, node


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads(_read(current_file(folder, MANIFEST)))
        return manifest if isinstance(manifest["format"], int) and manifest["riskdiff"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _sha256(path: Path) -> str:
    # Text is hashed as it is read, since git may change its line ends.
    content = path.read_bytes() if path.name == WEIGHTS else _read(path).encode()
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
