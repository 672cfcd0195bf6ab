// Line icons on a grid of 24.

import { h } from './dom.js'

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`
const dot = (x, y) => circle(x, y, 0.6)

/** A rectangle with round corners. */
function box(x, y, width, height, r = 2.5) {
  const corner = (dx, dy) => `a${r} ${r} 0 0 1 ${dx * r} ${dy * r}`
  const [across, down] = [width - 2 * r, height - 2 * r]
  return `M${x + r} ${y}h${across}${corner(1, 1)}v${down}${corner(-1, 1)}` +
    `h${-across}${corner(-1, -1)}v${-down}${corner(1, -1)}`
}

const FOLDER = 'M3.5 7q0-2 2-2h4l2 2.5h7q2 0 2 2V17q0 2-2 2h-13q-2 0-2-2z'
const PATHS = {
  now: `${box(3.5, 4.5, 17, 15, 3)}M3.5 13H8l1.5 2.5h5L16 13h4.5`,
  chat: 'M7 4.5h10q3.5 0 3.5 3.5v5q0 3.5-3.5 3.5h-5L7.5 20v-3.5q-4 0-4-3.5V8q0-3.5 3.5-3.5',
  agents: `${box(4, 7, 16, 13, 4)}M12 7V3.5M9.5 12.5v2M14.5 12.5v2`,
  work: `${box(4, 4, 16, 16, 4)}M8.5 12.3l2.4 2.4 4.6-5.2`,
  pod: FOLDER,
  knowledge: `${circle(6, 8, 2.5)}${circle(18, 6, 2.5)}${circle(13, 18, 2.5)}` +
    'M8.5 7.6l7-1.2M7.5 10.1l4 5.8M17 8.4l-3 7.2',
  spending: `${box(3, 5.5, 18, 13)}M3 10h18M7 14.5h3`,
  code: 'M8 7.5 3.5 12 8 16.5M16 7.5l4.5 4.5-4.5 4.5M13.3 5.5l-2.6 13',
  peers: `${circle(12, 12, 8.5)}M3.5 12h17M12 3.5q-7 8.5 0 17q7-8.5 0-17`,
  phones: `${box(6.5, 3, 11, 18)}M11 17.5h2`,
  apps: box(4, 4, 6.5, 6.5, 2) + box(13.5, 4, 6.5, 6.5, 2) + box(4, 13.5, 6.5, 6.5, 2) +
    box(13.5, 13.5, 6.5, 6.5, 2),
  more: dot(5.5, 12) + dot(12, 12) + dot(18.5, 12),
  add: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6 6 18',
  check: 'M5 12.5l4.5 4.5L19 7',
  left: 'M14.5 6l-6 6 6 6',
  right: 'M9.5 6l6 6-6 6',
  down: 'M6 9.5l6 6 6-6',
  search: `${circle(10.5, 10.5, 6)}M15 15l5 5`,
  send: 'M12 19V5M6 11l6-6 6 6',
  stop: box(6.5, 6.5, 11, 11, 2),
  pause: 'M9 6v12M15 6v12',
  play: 'M8 5.5v13l10.5-6.5z',
  copy: `${box(8.5, 8.5, 12, 12)}M4 15V6.5Q4 4 6.5 4H15`,
  edit: 'M4.5 19.5l1-4.5L16 4.5 19.5 8 9 18.5zM13.5 7l3.5 3.5',
  remove: 'M4.5 7h15M9.5 7V4.5h5V7M6.5 7l1 12.5h9l1-12.5',
  upload: 'M12 15V4.5M7.5 9 12 4.5 16.5 9M4.5 15.5v4h15v-4',
  download: 'M12 4.5V15M7.5 10.5 12 15l4.5-4.5M4.5 15.5v4h15v-4',
  attach: 'M17 8v7.5a5 5 0 0 1-10 0V7a3.3 3.3 0 0 1 6.6 0v8.3a1.6 1.6 0 0 1-3.2 0V8',
  microphone: `${box(9, 3, 6, 11.5, 3)}M5.5 11.5a6.5 6.5 0 0 0 13 0M12 18v3`,
  file: 'M6 3.5h7.5l5 5v12H6zM13.5 3.5v5h5',
  folder: FOLDER,
  clock: `${circle(12, 12, 8.5)}M12 7.5V12l3 2`,
  key: `${circle(8, 15.5, 4)}M11 12.5 19.5 4M16 7.5l3 3`,
  person: `${circle(12, 8, 3.5)}M5 20q1-5.5 7-5.5t7 5.5`,
  lock: `${box(5, 10.5, 14, 10)}M8.5 10.5V7.5a3.5 3.5 0 0 1 7 0v3`,
  warning: 'M12 4 21 19.5H3zM12 10v4M12 16.8v.1',
  signOut: 'M10 4.5H5v15h5M10 12h10M16 8l4 4-4 4',
}

/** By name, or by a path of your own on the same grid. */
export function icon(name) {
  const path = h('path', { d: PATHS[name] ?? name })
  return h('svg.icon', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, path)
}
