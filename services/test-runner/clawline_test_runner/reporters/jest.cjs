// A reporter for Jest.
module.exports = class {
  onRunComplete(_, run) {
    const cases = run.testResults.flatMap(({ testFilePath: file, testResults, testExecError }) => [
      ...(testExecError ? [{ file, titles: [] }] : []),
      ...testResults.map(({ ancestorTitles, title, status }) => ({
        file,
        titles: [...ancestorTitles, title],
        status: ["passed", "failed"].includes(status) ? status : "skipped",
      })),
    ]);
    require("./report.cjs").write(cases);
  }
};
