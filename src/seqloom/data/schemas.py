"""Define the columns that each task reads, and the header names that identify them."""

from dataclasses import dataclass
from enum import Enum, auto


class ValueType(Enum):
    TEXT = auto()
    LABEL = auto()
    PATH = auto()  # not normalised, because a file name must match exactly


@dataclass(frozen=True)
class Role:
    """Describes the purpose of a column.

    Attributes:
        noun: The role's name in messages.
        primary_names: Header names that state the role.
        secondary_names: Header names that suggest it, if no column has a primary name.
        accepts_tokens: Whether a cell may be a list of tokens.
    """

    noun: str
    value_type: ValueType
    primary_names: frozenset[str]
    secondary_names: frozenset[str]
    accepts_tokens: bool = False

    @property
    def names(self) -> frozenset[str]:
        return self.primary_names | self.secondary_names


@dataclass(frozen=True)
class Schema:
    """Holds the input role, the output role, and the names of optional columns."""

    input: Role
    output: Role
    extra_names: tuple[str, ...] = ()


def _define_role(
    noun: str, value_type: ValueType, primary: str, secondary: str, *, accepts_tokens: bool = False
) -> Role:
    names = frozenset(primary.split()), frozenset(secondary.split())
    return Role(noun, value_type, *names, accepts_tokens)


LANGUAGE_NAMES = frozenset(
    """
    arabic bengali chinese czech danish dutch english finnish french german greek hebrew hindi
    hungarian indonesian italian japanese korean latin norwegian persian polish portuguese romanian
    russian spanish swahili swedish tamil thai turkish ukrainian urdu vietnamese welsh
    anglais français francais allemand deutsch englisch español inglés italiano português
    """.split()
)
LANGUAGE_CODES = frozenset(
    """
    ar cs cy da de el en es fi fr he hi hu it ja ko nl no pl pt ro ru sv tr uk zh
    eng fra fre deu ger
    """.split()
)

# Role names in German, French, Spanish, Italian, Portuguese, Dutch, Russian, Chinese and Japanese.
_LOCALIZED_SOURCE_NAMES = "quelle ausgangstext fuente origen sorgente bron оригинал 原文"
_LOCALIZED_TARGET_NAMES = """
    ziel zieltext cible destino übersetzung traduction traducción traduzione tradução vertaling
    перевод 译文 翻译 訳文 翻訳
    """
_LOCALIZED_TEXT_NAMES = "texte texto testo tekst текст 文本 评论 テキスト"
_LOCALIZED_LABEL_NAMES = """
    klasse kategorie étiquette classe catégorie etiqueta clase categoría etichetta categoria rótulo
    categorie метка класс категория 标签 类别 ラベル
    """
_TEXT_NAMES = "sentence review tweet message comment content body utterance query question document"

TRANSLATION = Schema(
    _define_role(
        "input",
        ValueType.TEXT,
        "source src input msgid instruction",
        f"front prompt question original text {_LOCALIZED_SOURCE_NAMES}",
    ),
    _define_role(
        "output",
        ValueType.TEXT,
        "target tgt trg output msgstr",
        f"back completion response answer translation reference summary {_LOCALIZED_TARGET_NAMES}",
    ),
)
CLASSIFICATION = Schema(
    _define_role(
        "text",
        ValueType.TEXT,
        "text input",
        f"{_TEXT_NAMES} headline title sms {_LOCALIZED_TEXT_NAMES}",
    ),
    _define_role(
        "label",
        ValueType.LABEL,
        "label class target output",
        "category intent sentiment polarity emotion emoji topic rating star tag "
        + _LOCALIZED_LABEL_NAMES,
    ),
)
TAGGING = Schema(
    _define_role(
        "tokens", ValueType.TEXT, "token word", "text sentence input", accepts_tokens=True
    ),
    _define_role("tags", ValueType.TEXT, "ner", "tag label pos upos output", accepts_tokens=True),
)
SPEECH = Schema(
    _define_role("path", ValueType.PATH, "path filepath filename file", "audio wav recording clip"),
    _define_role(
        "transcript", ValueType.TEXT, "text transcript transcription sentence", "utterance label"
    ),
    extra_names=("start", "end", "offset", "duration"),
)
CAPTIONS = Schema(
    _define_role("path", ValueType.PATH, "path filepath filename file", "image img photo picture"),
    _define_role("caption", ValueType.TEXT, "caption", "text description comment sentence raw"),
)
PLAIN_TEXT = Schema(
    _define_role("text", ValueType.TEXT, "text", f"{_TEXT_NAMES} line"), TRANSLATION.output
)
