// What an installed console needs besides its manifest.

/** Without it, an installed app whose box is out of reach shows the browser's own error. */
export async function offerOfflinePage() {
  if (!navigator.serviceWorker) return
  const createScriptURL = () => 'worker.js'
  const policy = window.trustedTypes?.createPolicy('worker', { createScriptURL })
  // The console works without it, as it must in a private window.
  await navigator.serviceWorker.register(policy?.createScriptURL('') ?? 'worker.js').catch(() => {})
}
