package cache

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/rbisect/rbisect/internal/exec/worker"
	"github.com/rbisect/rbisect/internal/probe"
)

func formatReadsPrefix(key string) string { return "reads/" + key + "/" }

func formatOutcomeKey(id string) string { return "outcome/" + id }

// lookUp returns the stored outcome of a probe, or nil on a cache miss.
func (c *Cache) lookUp(key string, p probe.Probe) (*probe.Outcome, error) {
	encodings, err := c.store.List(formatReadsPrefix(key))
	if err != nil {
		c.warn(err)
	}
	c.mu.Lock()
	candidates := slices.Clone(c.unstoredReadSets[key])
	c.mu.Unlock()
	for _, encoding := range encodings {
		candidates = append(candidates, c.decodeReadSet(encoding))
	}
	for _, reads := range candidates {
		if reads == nil || !c.keys.host.CanRun(p, reads.System) {
			continue
		}
		id, err := c.keys.computeOutcomeID(key, p.Revision, reads)
		if err != nil {
			return nil, err
		}
		if outcome := c.loadOutcome(id); outcome != nil && isValidForTimeouts(outcome, p) {
			return outcome, nil
		}
	}
	return nil, nil //nolint:nilnil // a miss
}

// decodeReadSet decodes a stored read set. It returns nil if the record is corrupt.
func (c *Cache) decodeReadSet(encoding []byte) *readSet {
	c.mu.Lock()
	defer c.mu.Unlock()
	reads := c.readSets[string(encoding)]
	if reads == nil {
		var decodedReads probe.Reads
		if json.Unmarshal(encoding, &decodedReads) != nil {
			return nil
		}
		reads = c.keys.newReadSet(decodedReads)
		c.readSets[string(encoding)] = reads
	}
	return reads
}

// loadOutcome returns the stored outcome for id. It returns nil if the record or one of its artifacts is missing.
func (c *Cache) loadOutcome(id string) *probe.Outcome {
	c.mu.Lock()
	outcome := c.outcomes[id]
	c.mu.Unlock()
	if outcome != nil {
		return outcome
	}
	data, err := c.store.Get(formatOutcomeKey(id))
	if err != nil {
		c.warn(err)
	}
	outcome = &probe.Outcome{ID: id}
	if data == nil || json.Unmarshal(data, outcome) != nil {
		return nil
	}
	if slices.ContainsFunc(outcome.AllArtifacts(), func(a probe.Artifact) bool { return !c.store.HasBlob(a.Hash) }) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outcomes[id] == nil {
		c.outcomes[id] = outcome
		c.loadedCount++
	}
	return c.outcomes[id]
}

// isValidForTimeouts reports whether outcome is valid under the timeouts of p, which may differ from those of the build
// that produced outcome.
func isValidForTimeouts(outcome *probe.Outcome, p probe.Probe) bool {
	for i, step := range outcome.Steps {
		limit := p.Timeout
		if step.Role == probe.Prepare || i < len(p.Steps) && p.Steps[i].IsLongRunning() {
			limit = cmp.Or(p.PrepareTimeout, limit)
		}
		// A longer timeout does not affect a step that reached its Step.Timeout.
		hitStepLimit := slices.ContainsFunc(p.Steps, func(s probe.Step) bool {
			return s.Role == step.Role && s.Timeout == step.Timeout
		})
		mayFinishNow := step.Status.TimedOut && limit > step.Timeout && !hitStepLimit
		if mayFinishNow || !step.Status.TimedOut && limit < step.Timeout && step.Elapsed > limit {
			return false
		}
	}
	return true
}

// saveOutcome sets the ID of outcome, and caches it in memory. If a later run can verify the build's inputs, it also
// stores the outcome and its read set. start is the build's start time.
func (c *Cache) saveOutcome(key string, p probe.Probe, outcome *probe.Outcome, start time.Time) error {
	reads := outcome.Reads
	outcome.Reads = probe.Reads{}
	encoding, err := json.Marshal(reads)
	if err != nil {
		return err
	}
	if reads.Unknown != "" {
		c.warn(UnknownInputsError(reads.Unknown))
	}
	// If a host file has changed, the build may have read either version. JSON encoding corrupts a path that is not
	// valid UTF-8.
	set := c.decodeReadSet(encoding)
	isStorable := reads.Unknown == "" && !reads.Volatile && !bytes.Contains(encoding, []byte(`\ufffd`)) &&
		set.isCurrent() && !worker.HasChangedSince(reads, start)
	if !isStorable {
		reads.Volatile = true
		set = c.keys.newReadSet(reads)
	}
	if outcome.ID, err = c.keys.computeOutcomeID(key, p.Revision, set); err != nil {
		return err
	}
	data, err := json.Marshal(outcome)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.outcomes[outcome.ID] = outcome
	if !isStorable {
		c.unstoredReadSets[key] = append(c.unstoredReadSets[key], set)
	}
	c.mu.Unlock()
	if isStorable {
		records := map[string][]byte{
			formatReadsPrefix(key) + computeDigest(encoding): encoding,
			formatOutcomeKey(outcome.ID):                     data,
		}
		if err := c.store.Put(records); err != nil {
			c.warn(err)
		}
	}
	return nil
}

// An UnknownInputsError is the reason why a build could not be traced. Its outcome is cached for this run only.
type UnknownInputsError string

func (e UnknownInputsError) Error() string {
	return "some builds will not be reused by a later run, since the files that they read are not known: " + string(e)
}
