module toolcell

go 1.26
