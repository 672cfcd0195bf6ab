// Node loads this as it starts within a check. If the process is a test runner, it is asked for a
// report, however deep it lies beneath npm, make or a coverage tool.
"use strict";
const { spawnSync } = require("child_process");
const { existsSync, realpathSync } = require("fs");

const folder = process.env.AGENTBOX_REPORTS;

/** The file for this runner's report. A run that one of its tests starts then makes none. */
function claim(extension) {
  delete process.env.AGENTBOX_REPORTS;
  process.env.AGENTBOX_REPORT = `${folder}/${process.pid}.${extension}`;
  return process.env.AGENTBOX_REPORT;
}

function addArguments(...words) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

function dropOption(pattern) {
  const at = process.argv.findIndex((word) => pattern.test(word));
  if (at >= 0) process.argv.splice(at, process.argv[at].includes("=") ? 1 : 2);
}

/** Node has read its options by now, so it has to start again. */
function restartWithReporter() {
  const given = [...process.execArgv, ...(process.env.NODE_OPTIONS || "").split(" ")];
  const has = (option) => given.some((word) => word.split("=")[0] === option);
  const options = [
    ...process.execArgv,
    ...(has("--test-reporter") ? [] : ["--test-reporter=spec"]),
    ...(has("--test-reporter-destination") ? [] : ["--test-reporter-destination=stdout"]),
    `--test-reporter=${__dirname}/node-reporter.cjs`,
    `--test-reporter-destination=${claim("jsonl")}`,
  ];
  const words = [...options, ...process.argv.slice(1)];
  process.exit(spawnSync(process.execPath, words, { stdio: "inherit" }).status ?? 1);
}

if (folder) {
  const script = existsSync(process.argv[1] || "") ? realpathSync(process.argv[1]) : "";
  if (process.execArgv.includes("--test")) {
    restartWithReporter();
  } else if (/\/(jest(-cli)?\/bin\/jest|react-scripts\/scripts\/test)\.js$/.test(script)) {
    dropOption(/^--outputFile(=|$)/);
    addArguments("--json", `--outputFile=${claim("json")}`);
  } else if (/\/vitest\/vitest\.mjs$/.test(script)) {
    dropOption(/^--outputFile(\.json)?(=|$)/);
    addArguments("--reporter=default", "--reporter=json", `--outputFile.json=${claim("json")}`);
  } else if (/\/mocha\/bin\/_?mocha(\.js)?$/.test(script)) {
    claim("jsonl");
    process.env.AGENTBOX_MOCHA = `${script}/../..`;
    dropOption(/^(--reporter|-R)(=|$)/);
    addArguments("--reporter", `${__dirname}/mocha-reporter.cjs`);
  }
}
