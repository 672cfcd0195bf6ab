// A reporter for `node --test`: a line of JSON for each test, with its name and outcome.
"use strict";
const { resolve } = require("path");

module.exports = async function* (events) {
  const titles = [];
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const file = (data.file || "").replace(/^file:\/\//, "");
    const failed = type === "test:fail";
    const name = `${file}::${[...titles.slice(0, data.nesting), data.name].join(" > ")}`;
    let row = [name, data.skip || data.todo ? "skipped" : failed ? "failed" : "passed"];
    // A file stands in for its tests when it has none, or ends outside of one.
    if (resolve(data.name) === file) row = [file, failed ? "error" : "passed"];
    else if (data.details.type === "suite") {
      if (!failed || data.details.error.failureType === "subtestsFailed") continue;
      row = [name, "error"];
    }
    yield `${JSON.stringify(row)}\n`;
  }
};
