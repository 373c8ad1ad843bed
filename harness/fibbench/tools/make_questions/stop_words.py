"""Words that the tagger calls nouns, verbs, adjectives or adverbs, but that a video cannot tell."""

_AUXILIARIES = """
    am is are was were be been being do does did done doing have has had having
    can cannot could may might must shall should will would ought ca wo sha ai
    get gets got getting let lets gon gonna wanna dont doesnt didnt isnt arent cant wont
"""
_LINKS_AND_DEGREES = """
    also again already always then now still just only even ever never yet once soon often sometimes
    before after meanwhile later however thus therefore instead else anyway perhaps maybe
    so too very quite rather really almost about around well much more most less least
    here there as not no
"""
_VAGUE = """
    other others another same such own various different several many few some
    someone somebody something somewhere thing things stuff kind kinds sort type lot lots bit way
"""
# Captions often speak of the recording instead of what it shows.
_OF_THE_RECORDING = "video videos clip clips footage shown unk"

STOP_WORDS = frozenset(f"{_AUXILIARIES} {_LINKS_AND_DEGREES} {_VAGUE} {_OF_THE_RECORDING}".split())
