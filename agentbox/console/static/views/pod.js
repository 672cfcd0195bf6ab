import { get, preview } from '../api.js'
import { h } from '../dom.js'
import { code, empty, hex, link, muted, section, table, when, who } from '../parts.js'

const SHOWN = 500
const TEXT = /^text\/|json|xml|n-triples|javascript|yaml/
const segments = path => path.match(/[^/]+\/?/g) ?? []

// Paths stay percent-encoded, as the pod gives them, and are decoded only to be read.
function readable(segment) {
  try {
    return decodeURIComponent(segment)
  } catch {
    return segment
  }
}

export default async function pod({ status, names }, path = '/') {
  const trail = segments(path)
  const [holders, content] = await Promise.all([
    get('v1/pod/holders', { path }),
    path.endsWith('/') ? folder(path) : document(path, hex(status.operator)),
  ])
  return [
    h('h1', 'Pod'),
    h('nav.trail', { 'aria-label': 'Path' }, link(['pod'], 'root/'),
      trail.map((name, at) => link(['pod', `/${trail.slice(0, at + 1).join('')}`], readable(name)))),
    content,
    section('Who has access here', table(['Who', 'May', 'By'], holders.map(each =>
      [who(each.who, names), each.modes.join(', '), [each.by, each.until && [', ends ', when(each.until)]]]))),
  ]
}

async function folder(path) {
  const members = await get('v1/pod/members', { path })
  if (!members.length) return empty('This container is empty.', `agentbox pod put ${path}hello.txt < hello.txt`)
  const row = ({ path, content_type, size, modified }) => [link(['pod', path], readable(segments(path).at(-1))),
    ...(path.endsWith('/') ? [muted('container'), ''] : [content_type, `${size.toLocaleString()} B`]), when(modified)]
  return [
    table(['Name', 'Type', 'Size', 'Changed'], members.slice(0, SHOWN).map(row)),
    members.length > SHOWN && empty(`${members.length - SHOWN} more are not shown.`, `agentbox pod ls ${path}`),
  ]
}

async function document(path, owner) {
  const siblings = await get('v1/pod/members', { path: path.replace(/[^/]*$/, '') })
  const found = siblings.find(member => member.path === path)
  if (!found) return empty('There is no such document.')
  return TEXT.test(found.content_type) ? code(await preview(`pods/${owner}${path}`))
    : empty(`${found.content_type} is not shown here.`, `agentbox pod get ${path}`)
}
