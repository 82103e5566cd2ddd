"""Run medspaCy's sentence splitter and ConText with their default rules, in their own environment.

Reads a JSON list of [text, spans] from standard input. Prints JSON: each span's assertion, and CPU seconds.
"""

import json
import sys
import time
from typing import Any

import medspacy
from loguru import logger


def get_assertion(entity: Any) -> str:
    if entity._.is_family:
        return "family"
    if entity._.is_negated:
        return "absent"
    return "possible" if entity._.is_uncertain or entity._.is_hypothetical else "present"


def main() -> None:
    logger.remove()  # The sentence splitter logs every token.
    nlp = medspacy.load(medspacy_enable=["medspacy_tokenizer", "medspacy_pyrush", "medspacy_context"])
    nlp("No fever.")
    documents = json.load(sys.stdin)
    assertions = []
    start_time = time.process_time()
    for text, spans in documents:
        document = nlp.make_doc(text)
        document.ents = [document.char_span(*span, "FINDING", alignment_mode="expand") for span in spans]
        assertions += map(get_assertion, nlp(document).ents)
    print(json.dumps({"assertions": assertions, "seconds": time.process_time() - start_time}))


if __name__ == "__main__":
    main()
