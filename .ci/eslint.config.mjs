// The console has no build step, so nothing else would notice a missing import.

import globals from 'globals'

export default [{
  languageOptions: { globals: { ...globals.browser, ...globals.serviceworker } },
  rules: { 'no-undef': 'error' },
}]
