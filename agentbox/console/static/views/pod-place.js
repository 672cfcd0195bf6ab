// A file or folder in a pod. Its path stays percent-encoded, as the pod gives it.

import { Refusal } from '../api.js'
import { hex } from '../parts.js'
import { href } from '../router.js'

export class Place {
  /** `ownerName` is an agent's, or undefined for the operator's pod. */
  constructor(owner, ownerName, path) {
    this.owner = owner
    this.ownerName = ownerName
    this.path = path
  }

  /** #/pod/notes/plan.md, with ?owner=AGENT for an agent's pod. */
  static fromAddress({ status, query }, route) {
    const did = query.owner ? status.agents[query.owner] : status.operator
    if (typeof did !== 'string') throw new Refusal(404, `There is no agent ${query.owner}.`)
    return new Place(hex(did), query.owner, `/${route.join('/').replace(/^\//, '')}`)
  }

  at(path) {
    return new Place(this.owner, this.ownerName, path)
  }

  /** What is in this folder under these names, each inside the one before. */
  child(...names) {
    return this.at(this.path + names.map(encodeURIComponent).join('/'))
  }

  get isRoot() {
    return this.path === '/'
  }

  get isFolder() {
    return this.path.endsWith('/')
  }

  get name() {
    if (this.isRoot) return this.ownerName ? `${this.ownerName}’s pod` : 'Your pod'
    const last = this.path.match(/([^/]*)\/?$/)[1]
    try {
      return decodeURIComponent(last)
    } catch {
      return last
    }
  }

  get parent() {
    return this.isRoot ? this : this.at(this.path.replace(/[^/]*\/?$/, '') || '/')
  }

  get ancestors() {
    return this.isRoot ? [] : [...this.parent.ancestors, this.parent]
  }

  get href() {
    const route = this.isRoot ? [] : this.path.slice(1).split('/')
    return href(['pod', ...route], { owner: this.ownerName })
  }

  /** The fields by which an operation names it. */
  get named() {
    return { path: this.path, owner: this.owner }
  }

  get nameInLog() {
    return `/pods/${this.owner}${this.path}`
  }

  /** Where the pod serves it, from the box's root. */
  get url() {
    return this.nameInLog.slice(1)
  }
}

/** Why a file or folder cannot have this name, if it cannot. */
export function faultInName(name) {
  if (/\.(acl|meta)$/.test(name)) return 'A pod keeps names that end in .acl or .meta for itself.'
  if (/^\.{0,2}$|\//.test(name)) return 'A name cannot be only dots, or hold a slash.'
}
