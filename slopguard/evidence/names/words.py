"""Words that point to no project in particular. Model-labelled."""

FILLER = frozenset(
    """
    advanced aio api async bin binary binding bindings cli client connector core cpu dev
    driver easy engine enhanced extended extra extras fast for fork framework full gpu helper
    helpers io latest lib library lite modern module new next official orm package pip plus pro py
    py3 python python3 sdk simple stable sync tool toolkit tools util utils v2 v3 wrapper
    """.split()  # noqa: SIM905
)
"""Added to a project's name, these still describe that same project."""

TECHNICAL = frozenset(
    """
    apiclient attr crypto csv dns git github gitlab html http json jwt proto sql sqlite xml yaml
    """.split()  # noqa: SIM905
)
"""Formats, protocols and tools that no Python project owns, though one may be imported so."""

_EVERYDAY = frozenset(
    """
    abstract adapters agent agents analytics arabic args array art auth auto better bio blob blue
    boolean boost browser build bump cached captcha cart case category check chem classes clipboard
    cloud colored colour common concurrent config connect construct control cookies craft cross
    daemon data dataset dependencies dependency detect dict diff distance edge editor email emails
    english enum essentials eval events exchange executor expression extract face factory fake
    faster fields first flash flatten flex frontend func functions fuzzy great helloworld home hyper
    identity ignore image import inference infinity inject inspect installer interface intervals
    kernel kernels korean language large lazy legacy license line linear local logger logging magic
    mailer make match math matrix measurement memory mini minimal missing model money more mouse
    multi named names neo noise open ops parallel partial patch path perception persistence
    persistent pin pipe policy poly port portal pre pretty prices prime priority products progress
    prompt proxy public pure pypi queries random rank ratio readme realtime record records regions
    reliability requirements rest result ring roman routes rules runtime safe scheduler schema
    secure semantic sentence sentinel service shared smart social spaces stack standard statistics
    status storage stream strip style survey tables technical temp test testing text time timeout
    together tower trainer transaction tree triangle typed unicode universal update user validate
    vector vital wait watermark
    """.split()  # noqa: SIM905
)

PLAIN = FILLER | TECHNICAL | _EVERYDAY
"""A ranked project may have one as its name, but others use it for its everyday meaning."""
