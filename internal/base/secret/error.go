package secret

import "github.com/rbisect/rbisect/internal/base/hint"

type redactedError struct {
	message string
	cause   error
}

func (e redactedError) Error() string { return e.message }
func (e redactedError) Unwrap() error { return e.cause }

// RedactError returns err with its message and its hint redacted. The result wraps err, for errors.Is.
func (r *Redactor) RedactError(err error) error {
	if err == nil {
		return nil
	}
	message, hintText := r.RedactText(err.Error()), r.RedactText(hint.ExtractFromError(err))
	if message == err.Error() && hintText == hint.ExtractFromError(err) {
		return err
	}
	return hint.WrapError(redactedError{message, err}, hintText)
}
