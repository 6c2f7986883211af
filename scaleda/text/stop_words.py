"""English function words. They say nothing of a topic on their own."""

ENGLISH = frozenset(
    """
    a an the this that these those each every either any some all both few many much more most
    less least several such other others another same own enough
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves one ones
    i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he'd he'll she'd she'll
    it'll they're they've they'd they'll
    someone something somebody somewhere somehow anyone anything anybody anywhere anyway everyone
    everything everybody everywhere else
    who whom whose which what when where why how whoever whatever whenever wherever whether
    am is are was were be been being have has had having do does did doing done will would shall
    should can could may might must ought get gets got let
    no not nor neither never none nothing nobody cannot can't don't doesn't didn't isn't aren't
    wasn't weren't hasn't haven't hadn't won't wouldn't shouldn't couldn't
    about above across after against along among around as at before behind below beside besides
    between beyond by down during except for from in inside into near of off on onto out outside
    over per since through throughout till to toward towards under until up upon via with within
    without
    and but or so yet if then than because although though while whereas unless however therefore
    thus hence otherwise also too very just only even still already again ever always often
    sometimes here there now once rather quite almost perhaps maybe really well yes etc re
    """.split()
)
NEGATIONS = frozenset(  # and other words that turn or grade the sense of their neighbours
    """
    no not nor neither never none nothing nobody cannot can't don't doesn't didn't isn't aren't
    wasn't weren't hasn't haven't hadn't won't wouldn't shouldn't couldn't without
    but yet although though however too very only rather quite almost enough less least more most
    """.split()
)
