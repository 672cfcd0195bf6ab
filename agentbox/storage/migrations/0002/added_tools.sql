-- What each MCP server last listed, so that its tools are found without starting it.
CREATE TABLE mcp_listings (
    agent TEXT NOT NULL,  -- Its name.
    server TEXT NOT NULL,
    listing BLOB NOT NULL,  -- JSON.
    PRIMARY KEY (agent, server)
) STRICT;

-- The skills that the operator added. Each keeps a blob: its folder as a zip file.
CREATE TABLE agent_skills (
    name TEXT PRIMARY KEY,
    record BLOB NOT NULL  -- JSON.
) STRICT;
