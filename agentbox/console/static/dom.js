// Pages are built from elements and text nodes only, so no text can become markup.

const SVG = new Set(['svg', 'g', 'path', 'rect', 'line', 'circle', 'text', 'title'])

/** h('p.muted', {title: 'x'}, 'text', child, [more]). False, null and '' leave no trace. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.')
  const element = SVG.has(tag)
    ? document.createElementNS('http://www.w3.org/2000/svg', tag)
    : document.createElement(tag)
  if (classes.length) element.setAttribute('class', classes.join(' '))
  const attributes = children[0]?.constructor === Object ? children.shift() : {}
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element[name] = value
    else if (value != null && value !== false) element.setAttribute(name, value === true ? '' : value)
  }
  element.append(...children.flat(Infinity).filter(child => child || child === 0))
  return element
}

/** Make `live` look like `fresh`, keeping focus, typed text, scrolling and what is unfolded. */
export function update(live, fresh) {
  // A key stops a button from being handed to another request while the pointer is on it.
  if (live.nodeName !== fresh.nodeName || live.dataset?.key !== fresh.dataset?.key) {
    return live.replaceWith(fresh)
  }
  if (live.nodeType === Node.TEXT_NODE) {
    if (live.data !== fresh.data) live.data = fresh.data
    return
  }
  for (const name of new Set([...live.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name)
    if (name === 'open' || name === 'aria-disabled' || value === live.getAttribute(name)) continue
    value === null ? live.removeAttribute(name) : live.setAttribute(name, value)
  }
  for (const handler of ['onclick', 'onsubmit', 'onkeydown', 'ontoggle']) live[handler] = fresh[handler]
  const [old, next] = [[...live.childNodes], [...fresh.childNodes]]
  next.forEach((child, at) => (old[at] ? update(old[at], child) : live.append(child)))
  old.slice(next.length).forEach(child => child.remove())
}
