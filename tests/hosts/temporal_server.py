"""Temporal's dev server, on loopback."""

import os
import shutil
from pathlib import Path

from temporalio.testing import WorkflowEnvironment

from tests.real import require

EVENTS_IN_A_RUN = 60
"""The server suggests a new run after this many, in place of thousands."""


async def start_server():
    path = f"{Path.home()}/.cache/turnstep/temporal/bin{os.pathsep}{os.environ['PATH']}"
    program = require(
        shutil.which("temporal", path=path),
        "Temporal's command line is missing. Run .ci/install.d/temporal.",
    )
    settings = [
        "frontend.enableServerVersionCheck=false",
        f"limit.historyCount.suggestContinueAsNew={EVENTS_IN_A_RUN}",
        # It would otherwise hold back a run that follows another within a second.
        'history.workflowIdReuseMinimalInterval="0s"',
    ]
    return await WorkflowEnvironment.start_local(
        ip="127.0.0.1",
        dev_server_existing_path=program,
        dev_server_log_level="never",
        dev_server_extra_args=[x for each in settings for x in ("--dynamic-config-value", each)],
    )
