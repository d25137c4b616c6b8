// Package shed unmaps an idle program's pages of its own file. Package initialisers touch
// about half of it, and the pages that are needed again come back from the page cache.
package shed
