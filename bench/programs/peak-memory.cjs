const { readFileSync } = require('node:fs')

/**
 * Returns the peak resident memory of the process `pid`, or NaN except on Linux.
 * `resourceUsage().maxRSS` is unsuitable: it starts at the size of the parent process.
 */
exports.readPeakMegabytes = (pid) =>
  process.platform === 'linux'
    ? (1024 * /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1e6
    : NaN
