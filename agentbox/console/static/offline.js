// The offline page stands at the console's own address, so a reload returns to the same view.

const RETRY_MS = 2000

async function reloadOnceBack() {
  const answer = await fetch('./', { method: 'HEAD', cache: 'no-store' }).catch(() => null)
  if (answer?.ok) location.reload()
  else setTimeout(reloadOnceBack, RETRY_MS)
}

setTimeout(reloadOnceBack, RETRY_MS)
