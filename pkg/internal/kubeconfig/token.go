package kubeconfig

import (
	"bytes"
	"errors"
)

// ReplaceToken returns a kubeconfig with another token, in UTF-8. The rest of its text stays, comments included, so the
// new token must be one that needs no quoting.
func ReplaceToken(data []byte, former, next string) ([]byte, error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	if former == "" || !bytes.Contains(text, []byte(former)) {
		return nil, errors.New("the token is not written out in the kubeconfig; put it on one line")
	}
	return bytes.ReplaceAll(text, []byte(former), []byte(next)), nil
}
