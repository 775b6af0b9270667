"""The answer: is there a new leak, since when, how big, or is it the meter?"""

from collections.abc import Sequence
from dataclasses import replace

from leaksim.model.events import Event, Note
from leaksim.reporting.blocks import Verdict
from leaksim.reporting.display import Display, count
from leaksim.reporting.zone import event_words
from leaksim.reporting.zone.event_words import leak_flow_m3h, standing, still_open

_MAX_TOLD = 3  # events that get a sentence of their own


def verdict(
    events: Sequence[Event], notes: Sequence[Note], display: Display, *, can_tell: bool = True
) -> Verdict:
    finding = _finding(standing(events, "leak"), still_open(standing(events, "meter")), display)
    sentences = [*_changes(events, display), *_faults(events, display)]
    if not can_tell and finding.tone == "clear":
        finding = Verdict("caution", "Too little data to tell yet")
    if setup := [note.text for note in notes if note.topic == "setup"]:
        headline = finding.headline if finding.tone == "alarm" else "Check the set-up first"
        tone = "alarm" if finding.tone == "alarm" else "caution"
        return Verdict(tone, headline, [*setup, *sentences])
    return replace(finding, sentences=sentences)


def _finding(leaks: list[Event], meters: list[Event], display: Display) -> Verdict:
    if running := still_open(leaks):
        since = display.time(min(event.onset_s for event in running))
        if len(running) > 1:
            flow = display.flow(leak_flow_m3h(running))
            return Verdict("alarm", f"{len(running)} new leaks, {flow} in all, since {since}")
        flow = f" of {display.flow.value(running[0].flow_m3h)}" if running[0].flow_m3h else ""
        kind = "growing" if running[0].growing else "new"
        return Verdict("alarm", f"A {kind} leak{flow} since {since}")
    no_leak = "No leak now" if leaks else "No new leak"
    if meters:
        return Verdict("caution", f"{no_leak}, but the {event_words.label(meters[-1]).lower()}")
    if leaks:
        return Verdict("clear", f"{no_leak}: {count(len(leaks), 'leak')} came and went")
    return Verdict("clear", "No new leak found")


def _changes(events: Sequence[Event], display: Display) -> list[str]:
    changes = sorted(
        standing(events, "leak", "meter"),
        key=lambda event: (event.ended_s is not None, -(event.volume_m3 or 0)),
    )
    running = still_open(standing(events, "leak"))

    def tell(event: Event) -> str:
        if running == [event]:
            return event_words.headlined_leak_sentence(event, display)
        if event.kind == "leak":
            return event_words.leak_sentence(event, display)
        return event_words.meter_sentence(event, display)

    sentences = list(map(tell, changes[:_MAX_TOLD]))
    if untold := changes[_MAX_TOLD:]:
        sentences.append(f"The list of events has {len(untold):,} more.")
    return sentences


def _faults(events: Sequence[Event], display: Display) -> list[str]:
    sentences = []
    if overflows := standing(events, "overflow"):
        spilt_m3 = sum(event.volume_m3 or 0 for event in overflows)
        spilt = f", spilling {display.volume(spilt_m3)}" if spilt_m3 else ""
        sentences.append(f"The tank overflowed {count(len(overflows), 'time')}{spilt}.")
    if faults := standing(events, "sensor"):
        sentence = f"Readings in doubt were set aside ({count(len(faults), 'sensor fault')})."
        if uncleared := [event_words.label(event) for event in still_open(faults)]:
            sentence += f" Not yet cleared: {'; '.join(uncleared[:_MAX_TOLD])}."
        sentences.append(sentence)
    return sentences
