// Pages are built from elements and text nodes only, so no text can become markup.

const SVG_TAGS = 'svg g defs marker path rect line polyline polygon circle ellipse text tspan title'
const SVG = new Set(SVG_TAGS.split(' '))
/** The browser or the click guard sets these, so a redraw leaves them alone. */
const LIVE_ATTRIBUTES = new Set(['open', 'aria-disabled', 'aria-busy', 'aria-invalid'])

const handlers = new WeakMap()
const givenValues = new WeakMap()
const edited = new WeakSet()
addEventListener('input', event => edited.add(event.target), true)

/**
 * h('p.muted', {title: 'x', onclick}, 'text', child, [more]). False, null and '' leave no trace.
 *
 * `data-key` gives an element its identity across redraws. A redraw does not look inside one with
 * `data-keep`. `onmount` gets the element once it is on the page. `style` is an object.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.')
  const element = SVG.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag)
  const attributes = children[0]?.constructor === Object ? children.shift() : {}
  const { class: moreClasses, style = {}, ...rest } = attributes
  const className = [...classes, moreClasses].filter(Boolean).join(' ')
  if (className) element.setAttribute('class', className)
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value)
  element.append(...children.flat(Infinity).filter(child => child || child === 0))
  const listeners = {}
  for (const [name, value] of Object.entries(rest)) {
    if (name.startsWith('on')) listeners[name.slice(2)] = value
    else if (isTyped(element, name)) give(element, { [name]: value ?? '' })
    else if (value === true) element.setAttribute(name, '')
    else if (value != null && value !== false) element.setAttribute(name, value)
  }
  listen(element, listeners)
  return element
}

/** Make `live` look like `fresh`, keeping typed text, selections and what is unfolded. */
export function update(live, fresh) {
  const added = []
  updateNode(live, fresh, added)
  added.forEach(mount)
}

/** Call `onmount` in something that was put on the page by other means than `update`. */
export function mount(node) {
  if (!(node instanceof Element)) return
  for (const each of [node, ...node.querySelectorAll('*')]) handlers.get(each)?.mount?.(each)
}

/** Forget what was typed into a control, so that it shows its given value again. */
export function forgetTyping(control) {
  edited.delete(control)
  Object.assign(control, givenValues.get(control))
}

/** Add a stylesheet. Await it at the top of a module, so that nothing is drawn unstyled. */
export function useStyles(url) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new TypeError(`${url} did not load.`))
    document.head.append(h('link', { rel: 'stylesheet', href: url, onload, onerror }))
  })
}

function isTyped(element, name) {
  if (!element.matches('input, textarea, select')) return false
  return name === (element.matches('[type=checkbox], [type=radio]') ? 'checked' : 'value')
}

function give(control, value) {
  givenValues.set(control, value)
  if (!edited.has(control)) Object.assign(control, value)
}

function listen(element, listeners = {}) {
  handlers.set(element, listeners)
  for (const type of Object.keys(listeners)) element.addEventListener(type, dispatch)
}

function dispatch(event) {
  handlers.get(this)[event.type]?.(event)
}

function updateNode(live, fresh, added) {
  if (live instanceof Text) return updateText(live, fresh.data)
  listen(live, handlers.get(fresh))
  if (live.hasAttribute('data-keep')) return
  updateAttributes(live, fresh)
  updateChildren(live, fresh, added)
  if (givenValues.has(fresh)) give(live, givenValues.get(fresh))
}

function updateText(live, text) {
  if (text === live.data) return
  if (text.startsWith(live.data)) live.appendData(text.slice(live.length)) // Keeps a selection.
  else live.data = text
}

function updateAttributes(live, fresh) {
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name)
    if (LIVE_ATTRIBUTES.has(name) || value === live.getAttribute(name)) continue
    if (name === 'tabindex' && live === document.activeElement) continue
    if (value === null) live.removeAttribute(name)
    else if (name === 'style') live.style.cssText = value // The CSP refuses the attribute.
    else live.setAttribute(name, value)
  }
}

/** Children pair up by key, or else in order among those with the same tag and first class. */
function updateChildren(live, fresh, added) {
  const spare = Map.groupBy(live.childNodes, identity)
  const pairs = [...fresh.childNodes].map(child => [spare.get(identity(child))?.shift(), child])
  for (const gone of [...spare.values()].flat()) gone.remove()
  let next = live.firstChild
  for (const [old, child] of pairs) {
    if (old && old === next) next = next.nextSibling
    else live.insertBefore(old ?? child, next)
    if (old) updateNode(old, child, added)
    else added.push(child)
  }
}

function identity(node) {
  return `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ''}`
}
