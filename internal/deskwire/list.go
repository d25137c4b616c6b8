package deskwire

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxItems is twice what a machine of berth's lists.
const maxItems = 20_000

// list is bounded as it is decoded, since the three bytes of an empty item become over a hundred.
type list[T any] []T

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (l *list[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '[' {
		return json.UnmarshalDecode(d, (*[]T)(l))
	}
	_, _ = d.ReadToken() // it has been seen
	for *l = (list[T]{}); d.PeekKind() != ']'; {
		if len(*l) == maxItems {
			return fmt.Errorf("a list may have at most %d items", maxItems)
		}
		var zero T
		*l = append(*l, zero)
		if err := json.UnmarshalDecode(d, &(*l)[len(*l)-1]); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}
