// Loaded into every Node process of a test run. It has node:test, Jest, Vitest and Mocha write
// JUnit reports, however the project's scripts start them, and leaves their own output alone.
const fs = require("node:fs");
const path = require("node:path");

// A runner takes the variable away, so that one which its tests start reports nothing.
const takeOver = () => delete process.env.CLAWLINE_NODE_REPORTS;

function nodeTest() {
  const count = (option) => process.execArgv.filter((word) => word.split("=")[0] === option).length;
  const more = [];
  if (!count("--test-reporter")) more.push("--test-reporter=spec");
  if (!count("--test-reporter-destination")) more.push("--test-reporter-destination=stdout");
  more.push(`--test-reporter=${path.join(__dirname, "node_test.cjs")}`);
  more.push("--test-reporter-destination=stdout");
  // Node has read its options by now, so it is started again.
  const words = [...process.execArgv, ...more, ...process.argv.slice(1)];
  const ended = require("node:child_process").spawnSync(process.execPath, words, {
    stdio: "inherit",
  });
  process.exit(ended.status ?? 1);
}

function mocha(root) {
  const { prototype } = require(root).Runner;
  const { emit } = prototype;
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  const cases = [];
  let first;
  prototype.emit = function (event, test) {
    first ??= this;
    if (this === first) {
      if (event === "start") takeOver();
      if (event === "end") require("./report.cjs").write(cases);
      if (Object.hasOwn(statuses, event)) {
        const file = test.file ?? test.parent?.file;
        cases.push({ file, titles: test.titlePath(), status: statuses[event] });
      }
    }
    return emit.apply(this, arguments);
  };
}

if (process.env.CLAWLINE_NODE_REPORTS && require("node:worker_threads").isMainThread) {
  const script = fs.existsSync(process.argv[1] ?? "") ? fs.realpathSync(process.argv[1]) : "";
  const inMocha = script.match(/^(.*\/node_modules\/mocha)\/(bin|lib\/cli)\//);
  if (process.execArgv.includes("--test")) {
    takeOver();
    nodeTest();
  } else if (/\/node_modules\/jest(-cli)?\/bin\//.test(script)) {
    takeOver();
    process.argv.push("--reporters=default", `--reporters=${path.join(__dirname, "jest.cjs")}`);
  } else if (script.endsWith("/node_modules/vitest/vitest.mjs")) {
    takeOver();
    if (!process.argv.some((word) => /^--outputFile(=|$|\.junit)/.test(word))) {
      const file = require("./report.cjs").newFile();
      process.argv.push("--reporter=default", "--reporter=junit", `--outputFile.junit=${file}`);
    }
  } else if (inMocha) {
    mocha(inMocha[1]);
  }
}
