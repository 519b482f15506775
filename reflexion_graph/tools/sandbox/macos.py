"""Confinement by the macOS system sandbox."""

import sys

from reflexion_graph.tools.sandbox._inside.job import Job
from reflexion_graph.tools.sandbox.access import INSIDE, inside

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/Applications/Xcode.app"),
    *("/opt/homebrew", "/usr/local/Cellar", "/usr/local/opt", "/private/var/db/timezone"),
    *("/private/var/db/dyld", "/private/var/select", "/dev/fd"),
)
_PROFILE = """
(version 1)
(deny default)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.version" "kern.maxfilesperproc" "kern.usrstack64"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/"))
(allow file-read* file-write-data (literal "/dev/null"))
"""
_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-inbound network-bind (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"))
"""


def sandboxed(job: Job) -> Job:
    """The job that runs `job` under `sandbox-exec`. Paths go in as parameters, so they need no quoting."""
    grants = [("file-read* file-map-executable", path) for path in (*_SYSTEM, *job.readable, INSIDE.parent)]
    grants += [("file-read* file-map-executable file-write*", path) for path in job.writable]
    rules = [f'(allow {rights} (subpath (param "P{n}")))' for n, (rights, _) in enumerate(grants)]
    profile = "\n".join([_PROFILE, _NETWORK if job.network else "", *rules])
    parameters = [f"-DP{n}={path}" for n, (_, path) in enumerate(grants)]
    command = job.argv or [sys.executable, *inside("harness")]
    return job._replace(argv=[SANDBOX_EXEC, "-p", profile, *parameters, "--", *command])
