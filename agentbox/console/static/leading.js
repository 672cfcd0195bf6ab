// Leading on to another page once an action has been answered.

/**
 * Call this before the request. It gives a function that opens an address, unless the user has
 * gone elsewhere meanwhile: a slow answer must not pull them back.
 */
export function leadOn({ replace = false } = {}) {
  const from = location.hash
  return address => {
    if (location.hash !== from) return
    if (replace) location.replace(address)
    else location.hash = address
  }
}
