// Preloaded in each measured process. Timed programs are JavaScript, so that type stripping is not measured.
const { writeSync } = require('node:fs')
const { readPeakMegabytes } = require('./peak-memory.cjs')

process.on('exit', () => writeSync(3, String(readPeakMegabytes(process.pid))))
