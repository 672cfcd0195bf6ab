"""What a new pod holds. Only the WebID profile is public."""

from agentbox.identity.did import did
from agentbox.pod import media, paths
from agentbox.pod.access import acl_documents, wac
from agentbox.pod.paths import Location
from agentbox.pod.store import EMPTY_CONTAINER, Content

_PROFILE = """\
@prefix foaf: <http://xmlns.com/foaf/0.1/> .
@prefix ldp: <http://www.w3.org/ns/ldp#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix pim: <http://www.w3.org/ns/pim/space#> .
@prefix solid: <http://www.w3.org/ns/solid/terms#> .

<> a foaf:PersonalProfileDocument ; foaf:primaryTopic <#me> .

<#me> a foaf:Agent ;
    owl:sameAs <{identity}> ;
    pim:storage <../> ;
    ldp:inbox <..{inbox}> .
"""
_ISSUER = "\n<#me> solid:oidcIssuer <../../../> .\n"


def new_pod(root: Location, operator: str) -> dict[str, Content]:
    owners = [did(root.pod), did(operator)]
    everyone = frozenset({wac.EVERYONE})
    public = wac.Rule("public", frozenset({wac.READ}), access_to=True, classes=everyone)
    profile = _PROFILE.format(identity=did(root.pod), inbox=paths.INBOX).encode()
    if root.pod == operator:
        profile += _ISSUER.encode()
    acls = {
        "/": ([acl_documents.owner_rule(owners, default=True)], "./"),
        paths.PROFILE: ([acl_documents.owner_rule(owners, default=False), public], "card"),
    }
    return {
        **dict.fromkeys(["/", paths.INBOX, paths.parent(paths.PROFILE)], EMPTY_CONTAINER),
        paths.PROFILE: Content(media.TURTLE, len(profile), profile),
        **{
            path + paths.ACL: acl_documents.document(rules, root.at(path + paths.ACL), target)
            for path, (rules, target) in acls.items()
        },
    }
