#!/bin/sh
# Starts Codex so that it keeps its API key in memory, and not in its workspace.
#
# Codex reads these two settings only as it starts, and codex-acp passes CODEX_CONFIG on later.
# So codex-acp is given this script as its Codex, and the script has it run the one that it bundles.
unset CODEX_PATH
exec "$AGENT_PROGRAM" cli -c cli_auth_credentials_store=ephemeral -c features.shell_snapshot=false "$@"
