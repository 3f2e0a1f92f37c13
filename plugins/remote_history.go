package plugins

import (
	"context"

	"github.com/rbisect/rbisect/internal/base/sealed"
	"github.com/rbisect/rbisect/internal/wire"
)

// remoteHistory implements History by calling rbisect.
type remoteHistory struct {
	sealed.Implementation
	ctx    context.Context
	client wire.HistoryClient
}

func (h remoteHistory) Describe(commit string) (Revision, error) {
	response, err := h.client.Describe(h.ctx, &wire.CommitName{Commit: commit})
	return wire.Decode[Revision](response), err
}

func (h remoteHistory) Parents(commit string) ([]string, error) {
	response, err := h.client.Parents(h.ctx, &wire.CommitName{Commit: commit})
	return response.GetCommits(), err
}

func (h remoteHistory) Path(base, tip string) ([]string, error) {
	response, err := h.client.Path(h.ctx, &wire.Span{Base: base, Tip: tip})
	return response.GetCommits(), err
}

func (h remoteHistory) MergeBase(a, b string) (string, error) {
	response, err := h.client.MergeBase(h.ctx, &wire.MergeBaseRequest{A: a, B: b})
	return response.GetCommit(), err
}

func (h remoteHistory) Between(base, tip string) ([]string, error) {
	response, err := h.client.Between(h.ctx, &wire.Span{Base: base, Tip: tip})
	return response.GetCommits(), err
}

func (h remoteHistory) FindTouches(base, tip string, files, texts []string) ([]Touch, error) {
	request := &wire.MentioningRequest{Base: base, Tip: tip, Files: files, Texts: texts}
	response, err := h.client.Mentioning(h.ctx, request)
	return wire.MapSlice(response.GetTouches(), wire.Decode[Touch]), err
}

func (h remoteHistory) Blame(base, tip, file string, line int) (string, error) {
	response, err := h.client.Blame(h.ctx, &wire.BlameRequest{Base: base, Tip: tip, File: file, Line: int64(line)})
	return response.GetCommit(), err
}

func (h remoteHistory) Diff(from, to string) ([]Edit, error) {
	response, err := h.client.Diff(h.ctx, &wire.DiffRequest{From: from, To: to})
	return wire.MapSlice(response.GetEdits(), wire.Decode[Edit]), err
}

func (h remoteHistory) Split(edit Edit) ([]Edit, error) {
	response, err := h.client.Split(h.ctx, wire.Encode[*wire.Edit](edit))
	return wire.MapSlice(response.GetEdits(), wire.Decode[Edit]), err
}

func (h remoteHistory) Show(edit Edit) ([]Hunk, error) {
	response, err := h.client.Show(h.ctx, wire.Encode[*wire.Edit](edit))
	return wire.MapSlice(response.GetHunks(), wire.Decode[Hunk]), err
}

func (h remoteHistory) ListChangedLines(edits []Edit) (removed, added []string, err error) {
	response, err := h.client.Lines(h.ctx, &wire.Edits{Edits: encodeEdits(edits)})
	return response.GetRemoved(), response.GetAdded(), err
}

func (h remoteHistory) Apply(commit string, edits []Edit) (string, error) {
	response, err := h.client.Apply(h.ctx, &wire.EditRequest{Commit: commit, Edits: encodeEdits(edits)})
	return response.GetCommit(), err
}

func (h remoteHistory) Revert(commit string, edits []Edit) (string, error) {
	response, err := h.client.Revert(h.ctx, &wire.EditRequest{Commit: commit, Edits: encodeEdits(edits)})
	return response.GetCommit(), err
}

func (h remoteHistory) FindSubmodule(commit, file string) (path, submoduleCommit string, err error) {
	response, err := h.client.Submodule(h.ctx, &wire.SubmoduleRequest{Commit: commit, File: file})
	return response.GetPath(), response.GetInner(), err
}

func (h remoteHistory) UpdateSubmodule(commit, path, submoduleCommit string) (string, error) {
	request := &wire.WithSubmoduleRequest{Commit: commit, Path: path, Inner: submoduleCommit}
	response, err := h.client.WithSubmodule(h.ctx, request)
	return response.GetCommit(), err
}

func encodeEdits(edits []Edit) []*wire.Edit { return wire.MapSlice(edits, wire.Encode[*wire.Edit]) }
