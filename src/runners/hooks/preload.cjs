// Loaded by every Node process of a check. In one that is a test runner, it asks for a report and selects tests.
'use strict';
const EventEmitter = require('events');
const fs = require('fs');
const path = require('path');

function unhook() {
  const env = process.env;
  const withoutHooks = (list) => list.split(':').filter((dir) => !dir.startsWith(`${__dirname}/`)).join(':');
  const withoutPreload = (options) => options.replace(`--require "${__filename}"`, '').trim();
  for (const [name, clean] of [['PATH', withoutHooks], ['PYTHONPATH', withoutHooks], ['NODE_OPTIONS', withoutPreload]]) {
    const rest = clean(env[name] || '');
    if (rest) env[name] = rest;
    else delete env[name];
  }
}

function newReport(plan) {
  const report = path.join(plan.reports, `node-${process.pid}-${Date.now()}`);
  fs.writeFileSync(report, '');
  return report;
}

// Mocha takes one reporter only, and that is the project's to choose. So this waits for its runner to start.
function listenToMocha(plan) {
  const { emit } = EventEmitter.prototype;
  const { openSync, writeSync } = fs; // Tests may replace them.
  EventEmitter.prototype.emit = function (...args) {
    if (args[0] === 'start' && this.suite && typeof this.runSuite === 'function') {
      EventEmitter.prototype.emit = emit;
      unhook();
      const report = openSync(newReport(plan), 'a');
      const record = (status) => (test, error) => {
        const titles = typeof test.titlePath === 'function' ? test.titlePath().slice(0, -1) : [];
        const suite = [test.file || [], titles].flat().join('::');
        const output = error ? String(error.stack || error) : '';
        writeSync(report, `${JSON.stringify({ suite, name: test.title, status, output })}\n`);
      };
      this.on('pass', record('passed')).on('fail', record('failed')).on('pending', record('skipped'));
    }
    return emit.apply(this, args);
  };
}

function hook() {
  if (process.execArgv.includes('--test')) return unhook();
  const script = fs.realpathSync(process.argv[1]);
  const plan = JSON.parse(fs.readFileSync(path.join(__dirname, 'plan.json'), 'utf8'));
  const call = plan.scripts.find((it) => new RegExp(it.script).test(script));
  if (!call) return;
  let args = process.argv.slice(2);
  if (call.listens) listenToMocha(plan);
  else unhook();
  if (args.some((arg) => call.unless.some((start) => arg.startsWith(start)))) return;

  if (call.dropsFiles) {
    args = args.filter((arg, at) => arg.startsWith('-') || (args[at - 1] || '').startsWith('-'));
  }
  const report = call.count.length > 0 ? newReport(plan) : '';
  // Files go before our options, the last of which could take them for its own values.
  const added = [...call.select, ...call.count.map((arg) => arg.replace('{report}', report))];
  // Mocha may start itself again, with what it was given.
  if (added.every((arg) => args.includes(arg))) return;
  args.splice(args.includes('--') ? args.indexOf('--') : args.length, 0, ...added);
  process.argv.splice(2, Infinity, ...args);
}

try {
  if (require('worker_threads').isMainThread) hook();
} catch {
  // The check goes on uncounted.
}
