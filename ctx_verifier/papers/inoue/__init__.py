"""`--method mrf`: the MRF pruning and SVM rescoring of Inoue, Furuta, Yamasaki and Aizawa."""
