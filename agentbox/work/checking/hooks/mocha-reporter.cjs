// Mocha's usual reporter, and a line of JSON for each test, with its name and outcome.
"use strict";
const { appendFileSync } = require("fs");
const { resolve } = require("path");
const { Spec } = require(resolve(process.env.AGENTBOX_MOCHA)).reporters;
const report = process.env.AGENTBOX_REPORT;

module.exports = class extends Spec {
  constructor(runner, options) {
    super(runner, options);
    const rows = [];
    const note = (test, outcome) => rows.push([`${test.file}::${test.fullTitle()}`, outcome]);
    runner.on("pass", (test) => note(test, "passed"));
    runner.on("pending", (test) => note(test, "skipped"));
    runner.on("fail", (test) => note(test, test.type === "hook" ? "error" : "failed"));
    runner.on("end", () => {
      appendFileSync(report, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
    });
  }
};
