"""A text's language, as far as its script and its function words tell, and the stems of its words."""

import re
import threading
import unicodedata
from collections import Counter

import Stemmer

ENGLISH = "english"
OTHER = "other"
"""A language that isn't listed below, or is in another script. Its stemmer goes by the script, word by word."""

STOP_WORDS = frozenset(
    """a about above after again against all also am an and any are as at be because been before being below between
    both but by ca can could did do does doing down during each few for from further had has have having he her here
    hers herself him himself his how i if in into is it its itself just me might more most must my myself no nor not
    now of off on once only or other our ours ourselves out over own same shall she should so some such than that the
    their theirs them themselves then there these they this those through to too under until up us very was we were
    what when where which while who whom whose why will with wo would you your yours yourself yourselves""".split()  # noqa: SIM905
)
# The languages go by the names of their Snowball stemmers. Words that are common in English or in code are left out.
_FUNCTION_WORDS = {
    "german": """aber als auch auf aus bei beim bis das dass dem den denn der des die diese dieser dieses durch ein
        eine einem einen einer eines er es für gibt haben hat hatte ich ihr ihre im ist kann können mit nach nicht
        noch nur oder sein seine sich sie sind über um und uns vom von vor wann was war waren warum welche welchem
        welchen welcher welches wem wen wenn wer werden wie wir wird wurde wurden viele zu zum zur""",
    "french": """à au aux avec ce ces cette combien dans de des du elle en est et été être il ils je la le les mais
        ne nous ont ou où par pas pour pourquoi quand que quel quelle quelles quels qui quoi se ses sont sur un une
        vous""",
    "spanish": """al como cómo con cuál cuáles cuándo cuántos de del dónde el en es esta está este fue ha hay la las
        lo los más para pero por que qué quién se su sus un una y""",
    "italian": """al alla che chi come con cosa da dei del della delle di dove è gli ha il la le ma nel nella non
        perché più quale quando si sono su un una""",
    "portuguese": """ao com como da das de dos é em está foi mais mas na não nos onde para por qual quando que quem
        são se seu sua um uma""",
    "dutch": """aan als bij dat de deze die dit een en er heeft het hoe ik maar met naar niet om ook op te uit van
        voor waar waarom wanneer wat welke werd wie wordt zijn""",
    "swedish": """är att av de den det en ett för från har hur inte jag kan med när och om på som till vad varför
        vem vi vilken""",
    "danish": """af blev de den der det en er et fra har hvad hvem hvor hvordan hvornår ikke jeg kan med og på som
        til vi""",
    "norwegian": """av ble de den det en er et fra har hva hvem hvor hvordan ikke jeg kan med når og på som til vi
        å""",
    "finnish": """ei että ja joka kanssa kuin kuinka kuka kun mikä miksi milloin missä miten mitä mutta myös oli
        ovat tämä""",
    "polish": """ale był była co czy dla dlaczego gdzie jak jest kiedy kto który na nie od oraz po przez są się
        że""",
    "czech": "ale byl byla co jak jako je jsou kde kdo kdy který na nebo od po proč se už ve že",
    "romanian": "care când ce cine cu cum de din este fost în la nu pe pentru să se și sunt un unde",
    "hungarian": "az egy és ez hogy hogyan hol ki meg mi miért mikor nem vagy van volt",
    "turkish": "bir bu çok da daha de hangi için ile kim mı mi nasıl ne neden nerede olan olarak ve",
    "indonesian": """ada adalah akan apa bagaimana dan dari dengan di ini itu kapan ke pada siapa tidak untuk
        yang""",
}
_IN_OTHER_SCRIPTS = """а без был была были было в во все где да для до его ее если есть же за и из или их к как
    какая какие каким каких какого какое какой каком когда кто ли мы на не но о об он она они от по почему при с
    сколько со так то у чем что это я और का कि की के को क्या कब कहाँ कौन था ने पर में यह से है हैं أين إلى على عن في
    كيف ما متى من هل هو هي από δεν είναι η και με να ο πότε που πού πώς σε τα την της τι το του"""
_WORDS_OF = {language: frozenset(words.split()) for language, words in _FUNCTION_WORDS.items()}
_WORDS_OF[OTHER] = frozenset(_IN_OTHER_SCRIPTS.split())
_FOREIGN_WORDS: frozenset[str] = frozenset().union(*_WORDS_OF.values())
_ENGLISH_WORDS = STOP_WORDS - _FOREIGN_WORDS
LATIN_LANGUAGES = tuple(_FUNCTION_WORDS)
# Snowball's stemmers for other scripts, by the first word of a letter's name in Unicode.
_STEMMER_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}
_OTHER_LETTERS = re.compile(r"[^\W\d\x00-\u02ff\u1e00-\u1eff]")
_LATIN_WORD = re.compile(r"[A-Za-z]+")
_PUNCTUATION = str.maketrans(dict.fromkeys("¿?!.,:;'’", " "))
# A text is in another language if it has at least one of that language's function words in this many words.
_WORDS_PER_FUNCTION_WORD = 20
# Or if it has an accented word in this many, as Vietnamese does.
_WORDS_PER_ACCENTED_WORD = 3
_QUESTION_MARKS = str.maketrans(dict.fromkeys("¿?!", " "))
_HAN_OR_KATAKANA = re.compile("[\u30a0-\u30ff\u4e00-\u9fff]")
_GRAMMAR_SIGNS = re.compile(
    "请问|一下|应该|为什么|什么|怎么样?|哪[里个些儿]?|多少|[我你他她]们?|[的了吗呢是在谁]|[\u3040-\u309f]"
)

_local = threading.local()


def language_of(text: str) -> str | None:
    """None if nothing tells, as with a few keywords."""
    if not text.isascii() and len(_OTHER_LETTERS.findall(text)) > 2 * len(_LATIN_WORD.findall(text)):
        return OTHER
    words = set(text.lower().translate(_PUNCTUATION).split())
    english = len(words & _ENGLISH_WORDS)
    foreign = words & _FOREIGN_WORDS
    if len(foreign) >= max(english, 1):
        counts = Counter({language: len(foreign & _WORDS_OF[language]) for language in LATIN_LANGUAGES})
        [(language, count)] = counts.most_common(1)
        # One such word may be a part of a name, as in "Rio de Janeiro".
        is_enough = count > 1 or not text.isascii()
        if is_enough and count >= max(english, 1, len(words) / _WORDS_PER_FUNCTION_WORD):
            return language
    accented = 0 if text.isascii() else sum(word.isalpha() and not word.isascii() for word in words)
    if accented > max(english, 1, len(words) / _WORDS_PER_ACCENTED_WORD):
        return OTHER
    return ENGLISH if english else None


def without_function_words(text: str, language: str | None) -> str:
    """Chinese and Japanese have no spaces to go by, so there it is the characters of grammar that are left out."""
    if language is None or language == ENGLISH:  # English function words give no terms anyway.
        return text
    return _content_words(text, language) or text


def _content_words(text: str, language: str) -> str:
    if _HAN_OR_KATAKANA.search(text):
        text = _GRAMMAR_SIGNS.sub(" ", text)
    words = _WORDS_OF.get(language, frozenset())
    return " ".join(word for word in text.translate(_QUESTION_MARKS).split() if word.lower().strip(".,:;") not in words)


def language_of_script(word: str) -> str:
    """The language whose stemmer serves for all words of that script."""
    if word.isascii():
        return ENGLISH
    return _STEMMER_OF_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0], ENGLISH)


def stem(word: str, language: str) -> str:
    """A stemmer is not thread-safe, so each thread has its own."""
    if not hasattr(_local, language):
        setattr(_local, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_local, language).stemWord(word))
