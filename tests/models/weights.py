"""The real models that tests use. The first use downloads one to the Hugging Face cache."""

from importlib.util import find_spec

from tests.real import require
from turnstep.adapters.errors import SetupError
from turnstep.adapters.models import local_files


def require_weights(hub_id=local_files.SMALL):
    require(find_spec("mistralrs"), "The local extra is missing: ./uvw sync --extra local")
    try:
        return local_files.find(hub_id, print)
    except SetupError as error:
        return require(None, str(error))
