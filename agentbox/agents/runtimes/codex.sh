#!/bin/sh
# Starts Codex so that it fetches no plugins from GitHub, reports nothing to its maker, and saves
# no copy of its environment, which holds the secrets of --env.
#
# Codex reads these settings only as it starts, and codex-acp passes CODEX_CONFIG on later.
# So codex-acp is given this script as its Codex, and the script has it run the one that it bundles.
unset CODEX_PATH
exec "$AGENT_PROGRAM" cli -c features.plugins=false -c analytics.enabled=false \
    -c features.shell_snapshot=false "$@"
