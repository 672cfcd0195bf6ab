// What was typed and not yet sent. It outlives a reload, and is erased at sign-out.

const PREFIX = 'draft '

export const readDraft = key => JSON.parse(localStorage.getItem(PREFIX + key))

/** Any JSON value. An empty one removes the draft. */
export function saveDraft(key, value) {
  try {
    if (value) localStorage.setItem(PREFIX + key, JSON.stringify(value))
    else localStorage.removeItem(PREFIX + key)
  } catch (error) {
    // Text too large to store is still in its field, and can still be sent.
    if (error.name !== 'QuotaExceededError') throw error
  }
}

export function eraseDrafts() {
  for (const key of Object.keys(localStorage)) {
    if (key.startsWith(PREFIX)) localStorage.removeItem(key)
  }
}
