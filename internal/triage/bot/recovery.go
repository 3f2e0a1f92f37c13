package bot

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// maxLookback is the maximum age of a missed command. It is shorter than the job retention period, so no command
	// runs twice.
	maxLookback = 7 * 24 * time.Hour
	// heartbeatInterval is the interval between stored heartbeats. maxClockSkew is the tolerance for the tracker's
	// clock.
	heartbeatInterval = time.Minute
	maxClockSkew      = 5 * time.Minute
)

// recoverMissedCommands enqueues the commands posted since the last heartbeat, and then writes heartbeats until ctx is
// done.
func (b *Bot) recoverMissedCommands(ctx context.Context, jobs jobStore) {
	since := jobs.readHeartbeat()
	for attempt := 1; ctx.Err() == nil; attempt++ {
		if !since.IsZero() {
			err := b.enqueueMissedCommands(ctx, jobs, since)
			b.Log.Info("missed commands enqueued", "since", since, "error", err)
			if err == nil || attempt == maxAttempts {
				since = time.Time{}
			}
		}
		if since.IsZero() && ctx.Err() == nil {
			if err := jobs.writeHeartbeat(time.Now()); err != nil {
				b.Log.Warn("heartbeat not stored", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(heartbeatInterval):
		}
	}
}

// enqueueMissedCommands adds a job for each command posted after since in b.Repos or, if that is empty, in the
// repositories of the stored jobs.
func (b *Bot) enqueueMissedCommands(ctx context.Context, jobs jobStore, since time.Time) error {
	storedJobs, err := jobs.listJobs()
	repos := slices.Clone(b.Repos)
	for _, j := range storedJobs {
		if len(b.Repos) == 0 && !slices.Contains(repos, j.Event.Repo) {
			repos = append(repos, j.Event.Repo)
		}
	}
	since = slices.MaxFunc([]time.Time{since.Add(-maxClockSkew), time.Now().Add(-maxLookback)}, time.Time.Compare)
	for _, repo := range repos {
		events, listErr := b.Tracker.ListCommentsSince(ctx, repo, since)
		err = errors.Join(err, listErr)
		for _, event := range events {
			if b.needsJob(&event) {
				_, putErr := jobs.putJob(newJob(event), false)
				err = errors.Join(err, putErr)
			}
		}
	}
	return err
}
