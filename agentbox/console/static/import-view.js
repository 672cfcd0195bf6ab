// Loading a view's script, and saying why if it does not come.

import { Refusal } from './api.js'

/** `importView('agents', 'model')` gives views/agents/model.js. */
export async function importView(...names) {
  const missing = new Refusal(404, 'The console has no such page.')
  if (!names.every(name => /^[a-z-]+$/.test(name))) throw missing
  const url = new URL(`views/${names.join('/')}.js`, import.meta.url)
  try {
    const view = await import(url)
    if (view.default) return view
  } catch (error) {
    const response = await fetch(url).catch(() => null)
    if (!response) throw new Refusal(0, 'The box does not answer. Is it running?')
    if (response.ok && !(error instanceof TypeError)) throw error
    // A browser never asks again for a module that it once failed to fetch.
    if (response.ok) throw new Refusal(409, 'This page did not load whole.')
  }
  throw missing
}
