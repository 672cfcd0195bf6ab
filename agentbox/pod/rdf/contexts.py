"""The JSON-LD contexts that a pod knows, stated as facts about each vocabulary's terms."""

from typing import Any

Context = dict[str, Any]

XSD = "http://www.w3.org/2001/XMLSchema#"
AS = "https://www.w3.org/ns/activitystreams#"
LDP = "http://www.w3.org/ns/ldp#"
VCARD = "http://www.w3.org/2006/vcard/ns#"
PROV = "http://www.w3.org/ns/prov#"
SECURITY = "https://w3id.org/security#"
DID = "https://www.w3.org/ns/did#"
NOSTR = "https://w3id.org/nostr#"
SCHEMA = "http://schema.org/"
NOTIFY = "http://www.w3.org/ns/solid/notifications#"

KEYWORDS = {"id": "@id", "type": "@type"}
LINK = "@id"
TIME = f"{XSD}dateTime"


def _terms(namespace: str, names: str, value_type: str | None = None) -> Context:
    """Terms named as in their vocabulary, or as `term=name` where the two differ."""
    typed = {"@type": value_type} if value_type else {}
    pairs = (name.partition("=") for name in names.split())
    return {term: {"@id": namespace + (name or term), **typed} for term, _, name in pairs}


ACTIVITY_STREAMS: Context = {
    **KEYWORDS,
    "@vocab": "_:",
    "as": AS,
    "ldp": LDP,
    "vcard": VCARD,
    "xsd": XSD,
    **_terms(
        AS,
        """Accept Activity Add Announce Application Arrive Article Audio Block Collection
        CollectionPage Create Delete Dislike Document Event Flag Follow Group Ignore Image
        IntransitiveActivity Invite IsContact IsFollowedBy IsFollowing IsMember Join Leave Like
        Link Listen Mention Move Note Object Offer OrderedCollection OrderedCollectionPage
        Organization Page Person Place Profile Question Read Reject Relationship Remove Service
        TentativeAccept TentativeReject Tombstone Travel Undo Update Video View
        content hreflang mediaType name preferredUsername rel source summary units""",
    ),
    **_terms(
        AS,
        """Public actor alsoKnownAs anyOf attachment attributedTo audience bcc bto cc context
        current describes endpoints first followers following formerType generator href icon
        image inReplyTo instrument items last liked likes location next
        oauthAuthorizationEndpoint oauthTokenEndpoint object oneOf origin outbox partOf prev
        preview provideClientKey proxyUrl relationship replies result sharedInbox shares
        signClientKey streams subject tag target to uploadMedia url""",
        LINK,
    ),
    **_terms(LDP, "inbox", LINK),
    **_terms(AS, "closed deleted endTime published startTime updated", TIME),
    **_terms(AS, "accuracy altitude latitude longitude radius", f"{XSD}float"),
    **_terms(AS, "height startIndex totalItems width", f"{XSD}nonNegativeInteger"),
    **_terms(AS, "duration", f"{XSD}duration"),
    **{
        f"{n}Map": {"@id": AS + n, "@container": "@language"}
        for n in ("content", "name", "summary")
    },
    "orderedItems": {"@id": f"{AS}items", "@type": LINK, "@container": "@list"},
}

PROVENANCE: Context = {
    "prov": PROV,
    "xsd": XSD,
    **_terms(
        PROV,
        """Activity ActivityInfluence Agent AgentInfluence Association Attribution Bundle
        Collection Communication Delegation Derivation EmptyCollection End Entity EntityInfluence
        Generation Influence InstantaneousEvent Invalidation Location Organization Person Plan
        PrimarySource Quotation Revision Role SoftwareAgent Start Usage value""",
    ),
    **_terms(
        PROV,
        """actedOnBehalfOf activity agent alternateOf atLocation entity generated hadActivity
        hadGeneration hadMember hadPlan hadPrimarySource hadRole hadUsage influenced influencer
        invalidated qualifiedAssociation qualifiedAttribution qualifiedCommunication
        qualifiedDelegation qualifiedDerivation qualifiedEnd qualifiedGeneration
        qualifiedInfluence qualifiedInvalidation qualifiedPrimarySource qualifiedQuotation
        qualifiedRevision qualifiedStart qualifiedUsage specializationOf used wasAssociatedWith
        wasAttributedTo wasDerivedFrom wasEndedBy wasGeneratedBy wasInfluencedBy wasInformedBy
        wasInvalidatedBy wasQuotedFrom wasRevisionOf wasStartedBy""",
        LINK,
    ),
    **_terms(PROV, "atTime endedAtTime generatedAtTime invalidatedAtTime startedAtTime", TIME),
}

DID_CORE: Context = {
    **KEYWORDS,
    **_terms(AS, "alsoKnownAs", LINK),
    **_terms(DID, "service serviceEndpoint", LINK),
    **_terms(
        SECURITY,
        """assertionMethod authentication=authenticationMethod controller verificationMethod
        capabilityDelegation=capabilityDelegationMethod keyAgreement=keyAgreementMethod
        capabilityInvocation=capabilityInvocationMethod""",
        LINK,
    ),
}

CONTROLLED_IDENTIFIERS: Context = {
    **DID_CORE,
    **_terms(SECURITY, "JsonWebKey Multikey"),
    **_terms(SECURITY, "expires=expiration revoked", TIME),
    **_terms(SECURITY, "publicKeyMultibase secretKeyMultibase", f"{SECURITY}multibase"),
    **_terms(SECURITY, "publicKeyJwk secretKeyJwk", "@json"),
}

SCHEMA_ORG: Context = {
    **KEYWORDS,
    "@vocab": SCHEMA,
    "dc": "http://purl.org/dc/elements/1.1/",
    "dcat": "http://www.w3.org/ns/dcat#",
    "dct": "http://purl.org/dc/terms/",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "owl": "http://www.w3.org/2002/07/owl#",
    "prov": PROV,
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "schema": SCHEMA,
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "vcard": VCARD,
    "xsd": XSD,
    "HTML": {"@id": "rdf:HTML"},
    **_terms(
        SCHEMA,
        """acquireLicensePage actionableFeedbackPolicy afterMedia archivedAt associatedDisease
        beforeMedia benefitsSummaryUrl codeRepository colleague colorSwatch constraintProperty
        contentUrl correctionsPolicy discussionUrl diseasePreventionInfo diseaseSpreadStatistics
        diversityPolicy diversityStaffingReport documentation downloadUrl duringMedia embedUrl
        ethicsPolicy gameLocation gettingTestedInfo hasGS1DigitalLink hasMap hasMolecularFunction
        healthPlanMarketingUrl image inCodeSet inDefinedTermSet installUrl isBasedOn isBasedOnUrl
        isInvolvedInBiologicalProcess isLocatedInSubcellularLocation isPartOf labelDetails
        layoutImage license logo mainEntityOfPage map maps masthead merchantReturnLink
        missionCoveragePrioritiesPolicy newsUpdatesAndGuidelines noBylinesPolicy originalMediaLink
        paymentUrl prescribingInfo productReturnLink publicTransportClosuresInfo
        publishingPrinciples quarantineGuidelines relatedLink replyToUrl sameAs schoolClosuresInfo
        screenshot sdLicense season serviceUrl shippingSettingsLink significantLink
        significantLinks speakable target targetUrl thumbnailUrl tourBookingPage trackingUrl
        travelBans unnamedSourcesPolicy url usageInfo verificationFactCheckingPolicy webFeed""",
        LINK,
    ),
    **_terms(
        SCHEMA,
        """applicationStartDate auditDate availabilityEnds availabilityStarts birthDate
        commentTime dateCreated dateDeleted dateIssued dateModified datePosted datePublished
        dateRead dateVehicleFirstRegistered deathDate dissolutionDate endDate exceptDate
        expectedArrivalFrom expectedArrivalUntil expires foundingDate guidelineDate lastReviewed
        legislationDate legislationDateOfApplicability legislationDateVersion merchantReturnDays
        modelDate observationDate orderDate paymentDueDate previousStartDate priceValidUntil
        productionDate purchaseDate releaseDate scheduledPaymentDate scheduledTime sdDatePublished
        startDate uploadDate validFrom validThrough validUntil vehicleModelDate""",
        f"{SCHEMA}Date",
    ),
}

NOTIFICATIONS: Context = {
    **KEYWORDS,
    "notify": NOTIFY,
    "xsd": XSD,
    **_terms(
        NOTIFY,
        """EventSourceChannel2023 LDNChannel2023 StreamingHTTPChannel2023 WebSocketChannel2023
        WebhookChannel2023 accept state""",
    ),
    **_terms(NOTIFY, "channel receiveFrom sendTo sender subscription topic", LINK),
    **_terms(NOTIFY, "channelType feature", "@vocab"),
    **_terms(NOTIFY, "endAt startAt", TIME),
    **_terms(NOTIFY, "rate", f"{XSD}duration"),
}

DID_NOSTR: Context = {
    "nostr": NOSTR,
    **_terms(NOSTR, "DIDNostr Event Person Relay"),
    **_terms(NOSTR, "about content display_name lud16 name nip05 pubkey sig", f"{XSD}string"),
    **_terms(NOSTR, "follows profile", LINK),
    **_terms(NOSTR, "banner picture website", f"{XSD}anyURI"),
    **_terms(NOSTR, "created_at kind", f"{XSD}integer"),
}

MESH: Context = {"x": "https://dreamlab.ai/ns/nostr#"}

_BUNDLED = {
    "www.w3.org/ns/activitystreams": ACTIVITY_STREAMS,
    "www.w3.org/ns/prov": PROVENANCE,
    "www.w3.org/ns/prov-o": PROVENANCE,
    "www.w3.org/ns/did/v1": DID_CORE,
    "www.w3.org/ns/cid/v1": CONTROLLED_IDENTIFIERS,
    "w3id.org/nostr/context": DID_NOSTR,
    "schema.org": SCHEMA_ORG,
    "schema.org/docs/jsonldcontext": SCHEMA_ORG,
    "www.w3.org/ns/solid/notification/v1": NOTIFICATIONS,
    "www.w3.org/ns/solid/notifications-context/v1": NOTIFICATIONS,
    "w3id.org/dreamlab/mesh/v1": MESH,
}


def bundled(url: str) -> Context | None:
    """The context at a URL, in any of the spellings that people use for it."""
    scheme, _, name = url.partition("://")
    name = name.rstrip("/#").removesuffix(".jsonld").removesuffix(".json")
    return _BUNDLED.get(name) if scheme in ("http", "https") else None
